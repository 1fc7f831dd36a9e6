#pragma once

// The kernels that come before and after the tiles, with a team for each query row.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/core/backward/gradients.hpp"

namespace heed::detail::gpu {

/// A RowState for each query, each of which one load brings.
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
      Kokkos::single(Kokkos::PerTeam(team), [&] { state = found; });
    } else {
      Kokkos::single(Kokkos::PerTeam(team),
                     [&] { state.write_sink_term(problem, gradients, batch, head, row); });
    }
  }

  /// A guarded product takes the output's gradient to be finite. If it is not, the factor is NaN,
  /// and so that still reaches the keys that the row weighs.
  template <class Member>
  KOKKOS_FUNCTION RowState<Real> start(const Member& team, std::int64_t batch, std::int64_t head,
                                       std::int64_t row) const {
    const auto sum_of = [&](const auto& term) {
      Real sum = 0;
      Kokkos::parallel_reduce(
          Kokkos::ThreadVectorRange(team, problem.out.extent[3]),
          [&](std::int64_t f, Real& so_far) {
            so_far += term(problem.out.real<Real>(batch, head, row, f),
                           gradients.d_out.real<Real>(batch, head, row, f));
          },
          sum);
      return sum;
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
