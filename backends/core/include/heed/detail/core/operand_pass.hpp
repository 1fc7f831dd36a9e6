#pragma once

// An operand's steps as a kernel of their own, in plain Kokkos: a team takes some rows of one
// head, and a lane keeps to its groups down the rows.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/dsl/support/view.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

template <class Real, class Transforms>
struct OperandPass {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const Stored from = problem.stored(side);
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t head = index / tasks_per_head() % to.extent[1];
    const RowBlock block =
        block_of(index / tasks_per_head() / to.extent[1], index % tasks_per_head());
    const std::int64_t batch = block.batch;
    const Tokens tokens = tokens_of(problem.sequence(batch), side);
    const Range in_use = block.rows.within(tokens.rows);
    if (in_use.empty()) return;
    const std::int64_t first = in_use.begin;
    const auto rows = static_cast<int>(in_use.size());
    const auto width = static_cast<int>(to.extent[3]);
    Real* const scratch = scratch_of<Real>(team, scratch_bytes());

    // Calls `visit_of(n)(row, entries)` for each n below `count`, and for each row.
    const auto sweep = [&](int count, const auto& visit_of) {
      across_lanes(team, count, [&](std::int64_t n) {
        const auto visit = visit_of(static_cast<int>(n));
        for (int r = team.team_rank(); r < rows; r += team.team_size())
          visit(first + r, PlainEntries<Real>{scratch + r * width});
      });
      team.team_barrier();
    };
    sweep(width, [&](int f) {
      return [&, f](std::int64_t row, PlainEntries<Real> entries) {
        entries.set(f, from.real<Real>(from.slot(batch, row), head, f));
      };
    });
    for_each_transform(transforms, [&](const auto& transform) {
      sweep(transform.groups(), [&](int g) {
        return [&, g, of_group = transform.of_group(g)](std::int64_t row, PlainEntries<Real> entries) {
          transform.apply(entries, g, of_group, transform.of_token(tokens, row));
        };
      });
    });
    sweep(width, [&](int f) {
      return [&, f](std::int64_t row, PlainEntries<Real> entries) {
        to.set_real(batch, head, row, f, entries.get(f));
      };
    });
  }

  KOKKOS_FUNCTION int row_bytes() const { return static_cast<int>(to.extent[3] * sizeof(Real)); }
  KOKKOS_FUNCTION int team_rows() const { return min(max_row_scratch_bytes / row_bytes(), 64); }
  KOKKOS_FUNCTION int scratch_bytes() const { return team_rows() * row_bytes(); }
  KOKKOS_FUNCTION std::int64_t tasks_per_head() const {
    return side == Side::queries ? row_block_count(problem, team_rows())
                                 : divide_up(to.extent[2], team_rows());
  }
  KOKKOS_FUNCTION RowBlock block_of(std::int64_t batch, std::int64_t index) const {
    if (side == Side::queries) return row_block(problem, team_rows(), batch, index);
    return {batch, {index * team_rows(), (index + 1) * team_rows()}};
  }

  Problem problem;
  Side side;
  Transforms transforms;
  Array to;
  std::int64_t first_task = 0;
};

/// Writes the rows in use of an operand, after its steps, to an array of the same shape.
template <class Real, class Space, class Transforms>
void transform_operand(const Space& space, const Problem& problem, Side side, const Transforms& transforms,
                       const Array& to) {
  static const std::string label = "heed::operand";
  if (to.size() == 0) return;
  const OperandPass<Real, Transforms> pass{problem, side, transforms, to};
  launch_row_teams(label, space, pass, to.extent[0] * to.extent[1] * pass.tasks_per_head(),
                   {.warps = 4, .scratch_bytes = pass.scratch_bytes()});
}

/// Puts in an operand's place a plain copy of type `T` in the workspace, with its steps done.
template <class Real, class T, class Space, class Transforms>
void copy_operand(const Space& space, Problem& problem, Side side, const Transforms& transforms,
                  WorkspaceLease& lease) {
  const Stored given = problem.stored(side);
  Array copy = packed_array<T>(
      nullptr, {given.sequences(), given.entries.extent[1], given.rows(), given.entries.extent[3]});
  copy.data = lease.take<T>(space, copy.size());
  if (has_transforms<Transforms> && side != Side::queries && problem.skips_cache_steps) {
    transform_operand<Real>(space, problem, side, NoTransform{}, copy);
  } else {
    transform_operand<Real>(space, problem, side, transforms, copy);
  }
  problem.replace(side, copy);
}

/// Copies the operands that have steps to do, and if `Unpacks`, those that are stored.
template <class Real, class T, bool Unpacks, class Space, class Transforms>
void apply_transforms([[maybe_unused]] const Space& space, Problem& problem, const Transforms& transforms,
                    [[maybe_unused]] WorkspaceLease& lease) {
  [[maybe_unused]] const bool stored = problem.has_stored_cache();
  const auto copy = [&]<class Of>([[maybe_unused]] Side side, [[maybe_unused]] const Of& of_side) {
    if constexpr (has_transforms<Of> || Unpacks) {
      const bool changes = has_transforms<Of> && (side == Side::queries || !problem.skips_cache_steps);
      if (changes ||
          (Unpacks && stored && side != Side::queries && problem.operand(side).is_present())) {
        copy_operand<Real, T>(space, problem, side, of_side, lease);
      }
    }
  };
  copy(Side::queries, transforms.queries);
  copy(Side::keys, transforms.keys);
  copy(Side::values, transforms.values);
}

}  // namespace heed::detail
