#pragma once

// A formula's value term, which adds to each pair's value a row of a table. The weights are first
// summed by the row that they select, and each sum then multiplies its row once.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/value.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// Adds a tile's share to `out`, times `scale`. `row_of_pair` is the formula's `value_row`.
template <class Mma, class Fragments, class Row>
HEED_DETAIL_KERNEL void add_value_term(typename Mma::arch_type& arch, const Array& table,
                                       const Row& row_of_pair, const Fragments& scores,
                                       const Tile& tile, const typename Fragments::Scores& weights,
                                       typename Mma::Real scale,
                                       typename Mma::Real (&out)[Mma::rows][Mma::features]) {
  using Real = typename Mma::Real;
  const Interval<std::int32_t> rows =
      bounds_of(row_of_pair, scores.region_of(tile).template box<Real>());
  HEED_DETAIL_ROLLED
  for (int row = rows.lo; row <= rows.hi; ++row) {
    const Tile here{opaque(tile.first_key), tile.keys, tile.full};
    Real sums[Mma::rows] = {};
    Fragments::for_each_pair([&](int r, int i) {
      sums[r] += value_of(row_of_pair, scores.point(here, r, i, 0)) == row ? weights[r][i] : 0;
    });
    HEED_DETAIL_UNROLL
    for (Real& sum : sums) sum = Mma::across_row(arch, sum, [](Real a, Real b) { return a + b; });

    const int lane = opaque(arch.lane());
    HEED_DETAIL_UNROLL
    for (int f = 0; f < Mma::features; ++f) {
      const int feature = Mma::feature(lane, f);
      if (feature >= table.extent[3]) continue;
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        const Head<const typename Mma::Element> of_head(table, 0, scores.head(r));
        const Real x = scale * static_cast<Real>(arch.read(of_head.at(row, feature)));
        out[r][f] += sums[r] != 0 ? sums[r] * x : 0;
      }
    }
  }
}

}  // namespace heed::detail::gpu
