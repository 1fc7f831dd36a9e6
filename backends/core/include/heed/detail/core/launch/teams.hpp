#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/capture.hpp"
#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

/// Runs a team for each task, whose number is `functor.first_task` plus its league rank.
/// `policy_for(teams)` gives the policy of one launch.
template <class Functor, class PolicyFor>
void launch_teams(const std::string& label, Functor functor, std::int64_t tasks,
                  const PolicyFor& policy_for) {
  constexpr std::int64_t most_teams = 1 << 22;  // HIP counts a grid's threads in 32 bits
  for (; functor.first_task < tasks; functor.first_task += most_teams) {
    launch_capturable(
        label, policy_for(static_cast<int>(min(tasks - functor.first_task, most_teams))), functor);
  }
}

}  // namespace heed::detail
