#pragma once

// Launches the kernel of sm90/prefill.hpp on a Kokkos::Cuda instance's stream. A TeamPolicy cannot
// serve, since before Kokkos 5.2 it has at most 48 KiB of scratch. Kokkos Tools see this launch
// like any other.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "heed/detail/gpu/sm90/prefill.hpp"
#include "heed/workspace.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
namespace heed::detail::gpu {

/// `ScratchBytes` is a template argument so that tools can read it from the compiled kernel's name.
/// Scratch is aligned to the 1 KiB period of wgmma's swizzle.
template <class Mma, class Fused, class Traits, int ScratchBytes>
__global__ __launch_bounds__((Mma::warps + Mma::mma_warps) * Mma::lanes,
                             1) void warp_specialised_kernel(const __grid_constant__ Problem
                                                                 problem,
                                                             const __grid_constant__ Fused fused,
                                                             unsigned long long* claimed) {
  extern __shared__ __align__(1024) char block_scratch[];
  typename Mma::arch_type arch(block_scratch);
  run_warp_specialised<Mma, Traits>(arch, problem, fused, {blockIdx.x, gridDim.x, claimed});
}

template <class Mma, class Traits, class Fused>
void launch_warp_specialised(const Kokkos::Cuda& space, const std::string& label,
                             const Problem& problem, const Fused& fused, WorkspaceLease& lease) {
  const auto check = [&](cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(label + ": " + cudaGetErrorString(status));
  };
  const std::int64_t tasks = task_count(problem, Mma::warps * Mma::warp_rows);
  const std::int64_t teams = min<std::int64_t>(tasks, space.cuda_device_prop().multiProcessorCount);
  if (teams == 0) return;
  auto* const counter = lease.take<unsigned long long>(space, 1);
  auto* claimed = tasks > teams ? counter : nullptr;
  constexpr int bytes = ScratchLayout<Mma>::bytes;
  const auto kernel = warp_specialised_kernel<Mma, Fused, Traits, bytes>;
  check(cudaSetDevice(space.cuda_device()));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  if (claimed != nullptr) check(cudaMemsetAsync(claimed, 0, sizeof *claimed, space.cuda_stream()));

  std::uint64_t id = 0;
  Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(space), &id);
  const dim3 block(Mma::lanes, Mma::warps + Mma::mma_warps);
  kernel<<<static_cast<unsigned>(teams), block, bytes, space.cuda_stream()>>>(problem, fused,
                                                                              claimed);
  Kokkos::Tools::endParallelFor(id);
  check(cudaGetLastError());
}

}  // namespace heed::detail::gpu
#endif
