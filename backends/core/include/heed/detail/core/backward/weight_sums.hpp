#pragma once

// The gradient of an operand stage's weight, from the term of each row. The order of the sum
// follows the operand's shape alone.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/backward/gradient_buffers.hpp"
#include "heed/detail/core/launch/row_teams.hpp"

namespace heed::detail {

/// A team sums a run of the rows of one head, in double.
template <class Real>
struct SumRunsOfRows {
  static constexpr std::int64_t run = 256;

  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t head = index % sums.extent[2];
    const std::int64_t n = index / sums.extent[2] % sums.extent[1];
    const std::int64_t batch = index / sums.extent[2] / sums.extent[1];
    const std::int64_t head_dim = sums.extent[3];
    auto* const sum = static_cast<double*>(sums.at(batch, n, head, 0));
    across_lanes(team, head_dim, [&](std::int64_t f) { sum[f] = 0; });
    for (std::int64_t row = n * run; row < min((n + 1) * run, terms.extent[2]); ++row) {
      const auto* const term = static_cast<const Real*>(terms.at(batch, head, row, 0));
      across_lanes(team, head_dim, [&](std::int64_t f) { sum[f] += term[f]; });
    }
  }

  Array terms;  ///< (batch, head, row, feature)
  Array sums;   ///< (batch, run, head, feature)
  std::int64_t first_task = 0;
};

/// Sums packed terms over the sequences and rows, into an array (1, 1, H, D) in the workspace.
template <class Space, class Real>
Array sum_by_head(const Space& space, const Array& terms,
                  const GradientBuffers<Space, Real>& buffers) {
  static const std::string label = "heed::gradient";
  const auto [batches, heads, rows, head_dim] = terms.extent;
  const std::int64_t runs = divide_up(rows, SumRunsOfRows<Real>::run);
  const Array by_run = buffers.template room<double>({batches, runs, heads, head_dim});
  if (by_run.size() > 0)
    launch_row_teams(label, space, SumRunsOfRows<Real>{terms, by_run}, batches * runs * heads);
  const Array by_head = buffers.template room<double>({1, 1, heads, head_dim});
  transfer<Real>(space, by_run, by_head, false);
  return by_head;
}

}  // namespace heed::detail
