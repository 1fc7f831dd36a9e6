#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/score_tiles.hpp"

namespace heed::detail::cpu {

/// Adds the rows of Problem::value_table that a panel's pairs name. Each query's weights are summed
/// by row first, and the sums then go through the product with V, with the table in its place.
template <class Real>
class ValueRows {
 public:
  ValueRows(const Context<Real>& context, Scratch<Real>& scratch, Prefetcher& prefetcher)
      : context_(context),
        prefetcher_(prefetcher),
        row_(context.functions.value_row, Lanes::queries, context.ops.isa, scratch),
        named_(scratch.take(row_ ? context.plan.tile_keys : 0, context.ops.pitch)),
        sums_(scratch.take(row_ ? chunk : 0, context.ops.pitch)),
        table_(scratch.take_spread(row_ ? chunk : 0, context.problem.value_table.extent[3])) {}

  explicit operator bool() const { return static_cast<bool>(row_); }

  void add(const ScorePanel<Real>& panel, bool guarded, Real factor, Real* out) {
    const TileOps<Real>& ops = context_.ops;
    const Array& table = context_.problem.value_table;
    const std::int64_t queries = panel.pairs.queries.size();
    alignas(cache_line) Real ones[max_block_rows];
    std::ranges::fill(ones, Real{1});

    const Interval<std::int32_t> bounds = context_.functions.value_row_bounds(panel.pairs);
    if (bounds.lo != bounds.hi) row_(panel.tile, panel.pairs, panel.scores, named_);
    for (std::int64_t first = bounds.lo; first <= bounds.hi; first += chunk) {
      const Range rows{first, std::min(first + chunk, bounds.hi + std::int64_t{1})};
      std::fill(sums_[0], sums_[rows.size()], Real{0});
      if (bounds.lo == bounds.hi) {
        ops.accumulate({ones, 0}, panel.pairs.keys.size(), 1, panel.scores.data, ones, queries,
                       false, sums_.data, prefetcher_);
      } else {
        sum_by_row(panel, rows);
      }
      ops.load(matrix_of(table, 0, panel.pairs.heads.begin, rows, {0, table.extent[3]}), table_);
      scale_rows(table_, rows.size(), table.extent[3], factor);
      ops.accumulate(table_, rows.size(), table.extent[3], sums_.data, ones, queries, guarded, out,
                     prefetcher_);
    }
  }

 private:
  static constexpr std::int64_t chunk = max_lines<Lanes::queries> + max_block_rows;

  void sum_by_row(const ScorePanel<Real>& panel, Range rows) {
    for (std::int64_t key = 0; key < panel.pairs.keys.size(); ++key) {
      for (std::int64_t query = 0; query < panel.pairs.queries.size(); ++query) {
        const auto row = static_cast<std::int64_t>(named_[key][query]);
        if (rows.contains(row)) sums_[row - rows.begin][query] += panel.scores[key][query];
      }
    }
  }

  const Context<Real>& context_;
  Prefetcher& prefetcher_;
  PreparedFunction<Real> row_;
  Rows<Real> named_;
  Rows<Real> sums_;
  Rows<Real> table_;
};

}  // namespace heed::detail::cpu
