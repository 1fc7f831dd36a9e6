#pragma once

// The host cannot read a GPU call's Views, so small kernels check their contents ahead of the
// attention kernel, and report faults to the workspace. Each is launched only if the host cannot
// rule its fault out.

#include <cstdint>
#include <string>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/gpu/checks/formula.hpp"
#include "heed/detail/gpu/checks/positions.hpp"
#include "heed/detail/gpu/checks/settings.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::gpu {

inline const std::string& check_label() {
  static const std::string label = "heed::check";
  return label;
}

template <class Space>
void enqueue_settings_check(const Space& space, CheckSettings check, WorkspaceLease& lease) {
  if (!check.is_needed()) return;
  check.rules.faults = lease.fault_slot(space);
  for_each_index(check_label(), space, check.sequences.batches() * threads_per_sequence, check);
}

template <class Space, class Transforms>
void enqueue_positions_check([[maybe_unused]] const Space& space, const Batch& sequences, Side side,
                             const Transforms& transforms, [[maybe_unused]] WorkspaceLease& lease) {
  for_each_transform(transforms, [&]([[maybe_unused]] const auto& transform) {
    if constexpr (requires { transform.position_use(); }) {
      if (!CheckPositions::is_needed(sequences, transform.position_use())) return;
      for_each_index(
          check_label(), space, sequences.batches() * threads_per_sequence,
          CheckPositions(sequences, side, transform.position_use(), lease.fault_slot(space)));
    }
  });
}

/// The formula's projections must be computed already, and its min/max trees should be, for speed.
/// `T` is the type to which the back end rounds Q and K after their transforms.
template <class T, class Space, class Fused>
void enqueue_formula_check([[maybe_unused]] const Space& space,
                           [[maybe_unused]] const Problem& problem, const Fused& fused,
                           [[maybe_unused]] WorkspaceLease& lease) {
  using Check =
      CheckFormula<decltype(fused.with_transforms(NoTransform{}, NoTransform{}, NoTransform{}))>;
  if constexpr (Check::is_possible) {
    Check check(problem, fused.with_transforms(NoTransform{}, NoTransform{}, NoTransform{}));
    if (!check.is_needed()) return;
    if constexpr (Check::needs_scores) {
      const auto of_scores =
          fused.with_transforms(fused.transforms.queries, fused.transforms.keys, NoTransform{});
      apply_transforms<typename Fused::Real, T, false>(space, check.problem, of_scores.transforms,
                                                       lease);
    }
    check.faults = lease.fault_slot(space);
    // Blocks are limited to 256 threads: on AMD, the functions that the check calls may need more
    // registers than a thread has in a block of 1024.
    for_each_index<Kokkos::LaunchBounds<256, 1>>(check_label(), space, check.threads(), check);
  }
}

/// The checks of an operand whose transforms are run without attention.
template <class Space, class Transforms>
void enqueue_operand_checks(const Space& space, const OperandJob& job, const Transforms& transforms,
                            WorkspaceLease& lease) {
  enqueue_settings_check(space, CheckSettings(job), lease);
  enqueue_positions_check(space, job, job.side, transforms, lease);
}

/// The checks of a pipeline: its settings, its positions and its formula.
template <class T, class Space, class Fused>
void enqueue_checks(const Space& space, const Problem& problem, const Fused& fused,
                    WorkspaceLease& lease) {
  enqueue_settings_check(space, CheckSettings(problem), lease);
  const auto check_positions = [&](Side side, const auto& transforms) {
    if (!problem.stored(side).storage.is_transformed)
      enqueue_positions_check(space, problem, side, transforms, lease);
  };
  check_positions(Side::queries, fused.transforms.queries);
  check_positions(Side::keys, fused.transforms.keys);
  check_positions(Side::values, fused.transforms.values);
  enqueue_formula_check<T>(space, problem, fused, lease);
}

}  // namespace heed::detail::gpu
