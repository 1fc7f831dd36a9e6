#pragma once

// The gradient of a table whose row `position` was added to each token of an operand.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/backward/loss_scale.hpp"
#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// The kernel has a team for each token. Where several sequences have a token at one position, the
/// first one's team sums them all, over all heads, and adds that to the table's row. So the order
/// of the sum is fixed.
struct SumByPosition {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    // The sequence is the fastest index. That spreads the first one's teams, which do most of the
    // work, over the threads.
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t row = index / gradient.extent[0];
    const std::int64_t block = index % gradient.extent[0];
    const std::int64_t batch = side == Side::queries ? problem.sequence_with(block, row) : block;
    const Tokens own = tokens_of(problem.sequence(batch), side);
    if (!own.rows.contains(row)) return;
    const auto position = static_cast<std::int64_t>(modular(own.offset) + modular(row));
    if (position < 0 || position >= table.extent[2]) return;
    for (std::int64_t earlier = 0; earlier < batch; ++earlier) {
      if (row_at(earlier, position) >= 0) return;
    }

    const std::int64_t head_dim = table.extent[3];
    const double factor = scale.value();
    auto* const sums = scratch_of<double>(team, scratch_bytes());
    across_lanes(team, head_dim, [&](std::int64_t f) { sums[f] = table.real(0, 0, position, f); });
    for (std::int64_t sequence = batch; sequence < problem.batches(); ++sequence) {
      const std::int64_t token = row_at(sequence, position);
      for (std::int64_t head = 0; token >= 0 && head < gradient.extent[1]; ++head) {
        across_lanes(team, head_dim, [&](std::int64_t f) {
          sums[f] += factor * gradient.real(sequence, head, token, f);
        });
      }
    }
    across_lanes(team, head_dim,
                 [&](std::int64_t f) { table.set_real(0, 0, position, f, sums[f]); });
  }

  /// The row in use that has this position in a sequence, or -1.
  KOKKOS_FUNCTION std::int64_t row_at(std::int64_t sequence, std::int64_t position) const {
    const Tokens tokens = tokens_of(problem.sequence(sequence), side);
    const auto row = static_cast<std::int64_t>(modular(position) - modular(tokens.offset));
    return tokens.rows.contains(row) ? row : -1;
  }

  KOKKOS_FUNCTION int scratch_bytes() const {
    return static_cast<int>(table.extent[3] * std::int64_t{sizeof(double)});
  }

  Problem problem;
  Side side;
  Array gradient;  ///< of the operand
  Array table;     ///< the table's gradient
  LossScale scale;
  std::int64_t first_task = 0;
};

template <class Space>
void add_by_position(const Space& space, const SumByPosition& kernel) {
  static const std::string label = "heed::gradient";
  if (kernel.gradient.size() == 0) return;
  launch_row_teams(label, space, kernel, kernel.gradient.extent[0] * kernel.gradient.extent[2],
                   {.scratch_bytes = kernel.scratch_bytes()});
}

}  // namespace heed::detail
