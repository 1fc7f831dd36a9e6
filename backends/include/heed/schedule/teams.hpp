#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/dsl/support/scalar.hpp"
#include "heed/gpu/capture.hpp"

namespace heed::detail {

/// Runs a team for each task, whose number is `functor.first_task` plus its league rank.
/// `policy_for(teams)` gives the policy of one launch.
template <class Functor, class PolicyFor>
void launch_teams(const std::string& label, Functor functor, std::int64_t tasks,
                  const PolicyFor& policy_for) {
  constexpr std::int64_t most_teams = 1 << 22;  // HIP counts a grid's threads in 32 bits
  // Kokkos 4 calls the allocator at each launch of teams, though for no bytes.
  [[maybe_unused]] const gpu::RelaxedCapture relaxed;
  for (; functor.first_task < tasks; functor.first_task += most_teams) {
    const auto policy =
        policy_for(static_cast<int>(lesser(tasks - functor.first_task, most_teams)));
    // Without the hint a large functor goes through constant memory, and waits for the one before.
    // One that is too large for a kernel's 4 KiB of arguments must.
    if constexpr (sizeof(Functor) <= 3840) {
      constexpr auto hint = Kokkos::Experimental::WorkItemProperty::HintLightWeight;
      Kokkos::parallel_for(label, Kokkos::Experimental::require(policy, hint), functor);
    } else {
      gpu::expect_capturable(policy.space(), label, sizeof(Functor));
      Kokkos::parallel_for(label, policy, functor);
    }
  }
}

}  // namespace heed::detail
