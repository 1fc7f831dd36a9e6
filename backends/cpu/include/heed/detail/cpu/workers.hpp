#pragma once

// Launches a CPU kernel on the threads of an execution space, each with its own scratch.

#include <cstddef>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/cpu/decode_kernel.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::cpu {

/// Starts one worker a thread, which takes tasks until none is left. That keeps the tasks in order,
/// longest first; Kokkos's dynamic schedule would give each thread a slice of them.
template <class Space, class AnyKernel>
void launch(const std::string& label, const Space& space, AnyKernel& kernel) {
  if (kernel.workers() == 0) return;
  // Workers' scratch is whole pages apart, so that first touch puts it in each thread's NUMA node.
  constexpr std::int64_t page_bytes = 4096;
  const std::int64_t bytes =
      round_up(static_cast<std::int64_t>(kernel.scratch_bytes()), page_bytes);
  WorkspaceLease kept(nullptr);
  std::byte* const scratch = kept.take<std::byte>(space, kernel.workers() * bytes);
  // A host space finishes a kernel before it returns, so the lambda may capture by reference.
  for_each_index(label, space, kernel.workers(),
                 [&](std::int64_t worker) { kernel.work(scratch + worker * bytes); });
}

/// Runs the decode kernel. Returns whether any sequence is left for the prefill kernel.
template <class Space, class Real>
bool launch_decode(const std::string& label, const Space& space, const Problem& problem,
                   const FormulaFunctions<Real>& functions, WorkspaceLease& lease) {
  DecodeKernel<Real> kernel(problem, functions, space.concurrency());
  if (kernel.shared_bytes() > 0) kernel.share(lease.take<std::byte>(space, kernel.shared_bytes()));
  launch(label, space, kernel);
  return kernel.needs_prefill();
}

}  // namespace heed::detail::cpu
