#pragma once

// An operand's steps as a kernel of their own, in plain Kokkos: a team takes some rows of one
// head, and a lane keeps to its groups down the rows.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/dsl/problem.hpp"
#include "heed/dsl/steps.hpp"
#include "heed/dsl/support/view.hpp"
#include "heed/schedule/teams.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

template <class Real, class Steps>
struct OperandPass {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const Array& from = problem.operand(side);
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t head = index / tasks_per_head() % from.extent[1];
    const std::int64_t batch = index / tasks_per_head() / from.extent[1];
    const Tokens tokens = tokens_of(problem.item(batch), side);
    const std::int64_t first = tokens.rows.begin + index % tasks_per_head() * team_rows();
    const auto rows = static_cast<int>(lesser<std::int64_t>(tokens.rows.end - first, team_rows()));
    const auto width = static_cast<int>(from.extent[3]);
    auto* const scratch =
        static_cast<Real*>(team.team_scratch(0).get_shmem_aligned(scratch_bytes(), sizeof(Real)));

    // Calls `visit_of(n)(row, entries)` for each n below `count`, and for each row.
    const auto sweep = [&](int count, const auto& visit_of) {
      Kokkos::parallel_for(Kokkos::ThreadVectorRange(team, count), [&](int n) {
        const auto visit = visit_of(n);
        for (int r = team.team_rank(); r < rows; r += team.team_size())
          visit(first + r, PlainEntries<Real>{scratch + r * width});
      });
      team.team_barrier();
    };
    sweep(width, [&](int f) {
      return [&, f](std::int64_t row, PlainEntries<Real> entries) {
        entries.set(f, from.real<Real>(batch, head, row, f));
      };
    });
    for_each_step(steps, [&](const auto& step) {
      sweep(step.groups(), [&](int g) {
        return [&, g, of_group = step.of_group(g)](std::int64_t row, PlainEntries<Real> entries) {
          step.apply(entries, g, of_group, step.of_token(tokens, row));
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
  KOKKOS_FUNCTION int team_rows() const { return lesser((16 << 10) / row_bytes(), 64); }
  KOKKOS_FUNCTION int scratch_bytes() const { return team_rows() * row_bytes(); }
  KOKKOS_FUNCTION std::int64_t tasks_per_head() const {
    return (to.extent[2] + team_rows() - 1) / team_rows();
  }

  Problem problem;
  Side side;
  Steps steps;
  Array to;
  std::int64_t first_task = 0;
};

/// Writes the rows in use of an operand, after its steps, to an array of the same shape.
template <class Real, class Space, class Steps>
void transform_operand(const Space& space, const Problem& problem, Side side, const Steps& steps,
                       const Array& to) {
  static const std::string label = "heed::operand";
  if (to.size() == 0) return;
  const OperandPass<Real, Steps> pass{problem, side, steps, to};
  launch_teams(label, pass, to.extent[0] * to.extent[1] * pass.tasks_per_head(), [&](int teams) {
    constexpr bool on_host = is_host_space<Space>;
    return Kokkos::TeamPolicy<Space>(space, teams, on_host ? 1 : 4, on_host ? 1 : 32)
        .set_scratch_size(0, Kokkos::PerTeam(pass.scratch_bytes() + sizeof(Real)));
  });
}

/// An operand that needs no steps: the one given, or else a copy of type `T` in the workspace.
template <class Real, class T, class Space, class Steps>
Array with_steps_done([[maybe_unused]] const Space& space, const Problem& problem, Side side,
                      [[maybe_unused]] const Steps& steps, [[maybe_unused]] WorkspaceLease& lease) {
  const Array& given = problem.operand(side);
  if constexpr (has_steps<Steps>) {
    const Array copy = packed_array(lease.take<T>(space, given.size()), given.extent);
    transform_operand<Real>(space, problem, side, steps, copy);
    return copy;
  } else {
    return given;
  }
}

}  // namespace heed::detail
