#pragma once

// The kernel for a pipeline from given scores to scores. It has no product and is bound by memory,
// so it needs no tiles: a team takes one line of the matrix.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/task.hpp"

namespace heed::detail::gpu {

template <class Fused, class Traits>
struct Elementwise {
  using Real = typename Fused::Real;

  /// A line is a row, or a column if the output's rows are adjacent, as in LayoutLeft.
  HEED_DETAIL_FUNCTION bool by_columns() const {
    return problem.out.stride[2] < problem.out.stride[3];
  }
  HEED_DETAIL_FUNCTION std::int64_t lines() const {
    return by_columns() ? problem.keys() : problem.queries();
  }
  HEED_DETAIL_FUNCTION std::int64_t line_length() const {
    return by_columns() ? problem.queries() : problem.keys();
  }

  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t line = index % lines();
    const std::int64_t head = index / lines() % problem.heads();
    const std::int64_t batch = index / lines() / problem.heads();
    const Region sequence = clamped_sequence(problem, batch, head);
    Kokkos::parallel_for(Kokkos::TeamVectorRange(team, line_length()), [&](std::int64_t n) {
      const std::int64_t query = by_columns() ? n : line;
      const std::int64_t key = by_columns() ? line : n;
      Real score = sequence.queries.contains(query) ? lowest<Real> : 0;
      if (sequence.queries.contains(query) && sequence.keys.contains(key)) {
        Point<Real> at = sequence.point<Real>(query, key);
        at.score = static_cast<Real>(*static_cast<const typename Traits::Element*>(
            problem.scores.at(batch, head, query, key)));
        if (value_of(fused.mask, at)) score = value_of(fused.score, at);
      }
      using Out = typename Traits::Out;
      *static_cast<Out*>(problem.out.at(batch, head, query, key)) = static_cast<Out>(score);
    });
  }

  Problem problem;
  Fused fused;
  std::int64_t first_task = 0;
};

}  // namespace heed::detail::gpu
