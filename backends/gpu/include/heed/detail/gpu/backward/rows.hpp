#pragma once

// The small kernels that run before and after the backward main loop, with a team for each query
// row.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/core/backward/gradients.hpp"
#include "heed/detail/core/launch/row_teams.hpp"

namespace heed::detail::gpu {

/// A RowState for each query, aligned so that one load reads it.
template <class Real>
struct RowStates {
  struct alignas(4 * sizeof(Real)) Entry {
    RowState<Real> state;
  };

  HEED_DETAIL_FUNCTION RowState<Real>& at(const Problem& problem, std::int64_t batch,
                                          std::int64_t head, std::int64_t row) const {
    return entries[((problem.is_ragged() ? 0 : batch) * problem.heads() + head) *
                       problem.queries() +
                   row]
        .state;
  }

  Entry* entries;
};

/// If `Starts`, computes each row's RowState, with FlashAttention's delta = sum(O * dO). Otherwise
/// writes each row's term of the sink's gradient.
template <class Real, bool Starts>
struct BackwardRows {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t row = index % problem.queries();
    const std::int64_t head = index / problem.queries() % problem.heads();
    const std::int64_t batch =
        problem.sequence_with(index / problem.queries() / problem.heads(), row);
    if (problem.varies_by_sequence() && !problem.sequence(batch).queries.contains(row)) return;
    RowState<Real>& state = states.at(problem, batch, head, row);
    if constexpr (Starts) {
      const RowState<Real> found = start(team, batch, head, row);
      in_one_lane(team, [&] { state = found; });
    } else {
      in_one_lane(team, [&] { state.write_sink_term(problem, gradients, batch, head, row); });
    }
  }

  /// A guarded retry zeroes the entries of dO that are not finite. So a row that has one gets a NaN
  /// factor, through which the NaN still reaches the keys that have weight in that row.
  template <class Member>
  KOKKOS_FUNCTION RowState<Real> start(const Member& team, std::int64_t batch, std::int64_t head,
                                       std::int64_t row) const {
    const auto sum_of = [&](const auto& term) {
      return sum_across_lanes<Real>(team, problem.out.extent[3], [&](std::int64_t f) {
        return term(problem.out.real<Real>(batch, head, row, f),
                    gradients.d_out.real<Real>(batch, head, row, f));
      });
    };
    RowState<Real> state;
    if (has_softmax(problem)) {
      state = RowState<Real>::of(
          problem, gradients, batch, head, row,
          sum_of([](Real out, Real d_out) { return out == 0 ? 0 : out * d_out; }));
    }
    if (problem.stop == Stop::output)
      state.factor += sum_of([](Real, Real d_out) { return 0 * d_out; });
    return state;
  }

  Problem problem;
  Gradients gradients;
  RowStates<Real> states;
  std::int64_t first_task = 0;
};

}  // namespace heed::detail::gpu
