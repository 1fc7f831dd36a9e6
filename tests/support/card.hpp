#pragma once

// The MMA traits of a real GPU. `run` takes the fastest that fit; these back ends can be held to a
// slower one, and they note their launches.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <heed/heed.hpp>
#include <string>

#include "support/mma_names.hpp"

namespace heed::test::card {

namespace gpu = detail::gpu;
using Space = Kokkos::DefaultExecutionSpace;

using Portable = gpu::Hardware<gpu::PortableArch<gpu::MemberOf<Space>>>;
using Fastest = gpu::HardwareOf<Space>;
#if defined(HEED_CUDA_SM90A)
using WithoutWgmma =
    gpu::Hardware<gpu::PortableArch<gpu::MemberOf<Space>>, gpu::Sm80Arch, gpu::Sm80Mma>;
#else
using WithoutWgmma = Fastest;
#endif

/// Counts the sequences that have queries for prefill, or for decode. Their lengths are on the
/// device.
struct SequenceCount {
  KOKKOS_FUNCTION void operator()(std::int64_t batch, std::int64_t& count) const {
    const detail::Region sequence = problem.sequence(batch);
    if (!sequence.queries.empty() && detail::is_decoded(problem, sequence) == decoded) ++count;
  }

  detail::Problem problem;
  bool decoded;
};

inline void note(const Space& space, const Launch& launch, const detail::Problem& problem) {
  std::int64_t count = 0;
  Kokkos::parallel_reduce("count sequences",
                          Kokkos::RangePolicy<Space>(space, 0, problem.batches()),
                          SequenceCount{problem, launch.kernel == Kernel::decode}, count);
  note_gpu_launch(launch, count > 0);
}

/// Stands for gpu::DeviceOf.
template <class Gpu>
struct Device : Gpu {
  template <class Mma, class Team>
  static void launch(const Space& space, const std::string& label, const Team& team,
                     std::int64_t tasks, int warps = Mma::warps) {
    gpu::DeviceOf<Space>::launch<Mma>(space, label, team, tasks, warps);
    if constexpr (Mma::role == gpu::Role::backward) {
      note_gpu_launch(launch_of<Mma>(), tasks > 0);
    } else {
      note(space, launch_of<Mma>(), team.problem);
    }
  }

  template <class Mma, class Traits, class Fused>
  static void launch_warp_specialised(const Space& space, const std::string& label,
                                      const detail::Problem& problem, const Fused& fused,
                                      detail::WorkspaceLease& lease) {
    gpu::DeviceOf<Space>::launch_warp_specialised<Mma, Traits>(space, label, problem, fused, lease);
    note(space, launch_of<Mma>(), problem);
  }
};

template <class Gpu>
using BackEnd = gpu::BackEndOn<Space, Device<Gpu>>;

}  // namespace heed::test::card
