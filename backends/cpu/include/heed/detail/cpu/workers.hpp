#pragma once

// Starts the threads of a CPU kernel, and finds them scratch.

#include <cstddef>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/cpu/decode_kernel.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::cpu {

/// Each worker takes tasks until none is left. That keeps the tasks in their order, longest first,
/// where Kokkos's dynamic schedule would deal each thread a slice of them.
template <class Space, class AnyKernel>
void launch(const std::string& label, const Space& space, AnyKernel& kernel) {
  if (kernel.workers() == 0) return;
  // Whole pages apart, so that a worker's scratch lies in the memory of the thread that touches it.
  constexpr std::int64_t page_bytes = 4096;
  const std::int64_t bytes =
      round_up(static_cast<std::int64_t>(kernel.scratch_bytes()), page_bytes);
  WorkspaceLease kept(nullptr);
  std::byte* const scratch = kept.take<std::byte>(space, kernel.workers() * bytes);
  // Host spaces finish a kernel before they return, so it may refer to this frame.
  for_each_index(label, space, kernel.workers(),
                 [&](std::int64_t worker) { kernel.work(scratch + worker * bytes); });
}

/// Runs the items that are decoded, and returns whether any other is left.
template <class Space, class Real>
bool launch_decode(const std::string& label, const Space& space, const Problem& problem,
                   const FormulaFunctions<Real>& functions, WorkspaceLease& lease) {
  DecodeKernel<Real> kernel(problem, functions, space.concurrency());
  if (kernel.shared_bytes() > 0) kernel.share(lease.take<std::byte>(space, kernel.shared_bytes()));
  launch(label, space, kernel);
  return kernel.needs_prefill();
}

}  // namespace heed::detail::cpu
