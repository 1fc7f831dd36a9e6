#pragma once

// The second product of attention, with the formula's value term if it has one. That term adds to
// each pair's value a row of a table. So the weights are first summed by the row that they select,
// and each sum then multiplies its row once.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/value.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/scores.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// Accumulates P V, with whatever the formula adds to the values.
template <class Mma, class Fused, class Traits>
class ValueProduct {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  using Fragments = ScoreFragments<Mma, Fused, Traits>;
  using Scores = typename Fragments::Scores;
  using Output = Real[Mma::rows][Mma::features];

 public:
  HEED_DETAIL_KERNEL ValueProduct(Arch& arch, const Problem& problem, const Fused& fused,
                                  const Region& pairs, const Fragments& scores)
      : arch_(arch), problem_(problem), fused_(fused), pairs_(pairs), scores_(scores) {}

  /// `values` is the tile of V in scratch, which has been multiplied by `scale`.
  HEED_DETAIL_KERNEL void accumulate([[maybe_unused]] const Tile& tile, const Scores& weights,
                                     Address values, [[maybe_unused]] Real scale,
                                     Output& out) const {
    Mma::accumulate(arch_, weights, values, out);
    if constexpr (Fused::has_value_term) add_value_rows(tile, weights, scale, out);
  }

 private:
  HEED_DETAIL_KERNEL void add_value_rows(const Tile& tile, const Scores& weights, Real scale,
                                         Output& out) const {
    for_each_value_row(tile, weights, [&](int row, const Real(&sums)[Mma::rows]) {
      const int lane = opaque(arch_.lane());
      HEED_DETAIL_UNROLL
      for (int f = 0; f < Mma::features; ++f) {
        const int feature = Mma::feature(lane, f);
        if (feature >= problem_.value_table.extent[3]) continue;
        HEED_DETAIL_UNROLL
        for (int r = 0; r < Mma::rows; ++r) {
          const Head<const T> table(problem_.value_table, 0, scores_.head(r));
          const Real x = scale * static_cast<Real>(arch_.read(table.at(row, feature)));
          out[r][f] += sums[r] != 0 ? sums[r] * x : 0;
        }
      }
    });
  }

  /// Calls `visit(row, sums)` for each row of the table that the tile's pairs may select. `sums[r]`
  /// is the sum of the weights that select it in the thread's query row r.
  template <class Visit>
  HEED_DETAIL_KERNEL void for_each_value_row(const Tile& tile, const Scores& weights,
                                             const Visit& visit) const {
    const Region pairs = pairs_.with_keys({tile.first_key, tile.first_key + tile.keys});
    const Interval<std::int32_t> rows = bounds_of(fused_.value_row, pairs.template box<Real>());
    HEED_DETAIL_ROLLED
    for (int row = rows.lo; row <= rows.hi; ++row) {
      const Tile here{opaque(tile.first_key), tile.keys, tile.full};
      Real sums[Mma::rows] = {};
      Fragments::for_each_pair([&](int r, int i) {
        const bool selects = value_of(fused_.value_row, scores_.point(here, r, i, 0)) == row;
        sums[r] += selects ? weights[r][i] : 0;
      });
      HEED_DETAIL_UNROLL
      for (Real& sum : sums)
        sum = Mma::across_row(arch_, sum, [](Real a, Real b) { return a + b; });
      visit(row, sums);
    }
  }

  Arch& arch_;
  const Problem& problem_;
  const Fused& fused_;
  const Region& pairs_;
  const Fragments& scores_;
};

}  // namespace heed::detail::gpu
