#pragma once

// The prefill kernel's P·V, with whatever the formula adds to the values.

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/paired_sums.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/retry.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/score_tiles.hpp"

namespace heed::detail::cpu {

/// Adds the value term: for each pair, its weight times the row of Problem::value_table that the
/// formula names. Each query's weights are first summed by table row, and the sums then go through
/// the P·V microkernel with the table in the place of V.
template <class Real>
class ValueTerm {
 public:
  ValueTerm(const Context<Real>& context, Scratch<Real>& scratch, Prefetcher& prefetcher)
      : context_(context),
        prefetcher_(prefetcher),
        table_row_(context.functions.value_row, Lanes::queries, context.ops.isa, scratch),
        row_of_pair_(scratch.take(table_row_ ? context.plan.tile_keys : 0, context.ops.pitch)),
        sums_(scratch.take(table_row_ ? chunk : 0, context.ops.pitch)),
        table_(scratch.take_spread(table_row_ ? chunk : 0, context.problem.value_table.extent[3])) {
  }

  explicit operator bool() const { return static_cast<bool>(table_row_); }

  void add(const ScorePanel<Real>& panel, bool guarded, Real factor, Real* out) {
    const TileOps<Real>& ops = context_.ops;
    const Array& table = context_.problem.value_table;
    const std::int64_t queries = panel.pairs.queries.size();
    alignas(cache_line) Real ones[max_block_rows];
    std::ranges::fill(ones, Real{1});

    const Interval<std::int32_t> bounds = context_.functions.value_row_bounds(panel.pairs);
    if (bounds.lo != bounds.hi) table_row_(panel.tile, panel.pairs, panel.scores, row_of_pair_);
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
  /// Table rows taken at a time: enough for every distance in a panel.
  static constexpr std::int64_t chunk = max_tile_keys + max_block_rows;

  void sum_by_row(const ScorePanel<Real>& panel, Range rows) {
    for (std::int64_t key = 0; key < panel.pairs.keys.size(); ++key) {
      for (std::int64_t query = 0; query < panel.pairs.queries.size(); ++query) {
        const auto row = static_cast<std::int64_t>(row_of_pair_[key][query]);
        if (rows.contains(row)) sums_[row - rows.begin][query] += panel.scores[key][query];
      }
    }
  }

  const Context<Real>& context_;
  Prefetcher& prefetcher_;
  PreparedFunction<Real> table_row_;
  Rows<Real> row_of_pair_;
  Rows<Real> sums_;
  Rows<Real> table_;
};

/// Accumulates O = rescale * O + P·V, a panel at a time. A task's blocks share each tile of V.
template <class Real>
class ValueProduct {
 public:
  ValueProduct(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands,
               Prefetcher& prefetcher)
      : ops_(context.ops),
        operands_(operands),
        prefetcher_(prefetcher),
        head_dim_(context.problem.v.extent[3]),
        value_term_(context, scratch, prefetcher),
        values_(scratch.take_spread(context.plan.tile_keys, head_dim_)),
        paired_(context, scratch, dot_product_for(context, context.problem.v),
                {context.plan.tile_keys, head_dim_, context.plan.tile_keys, ops_.pitch},
                prefetcher) {}

  /// Converts and packs a tile of V.
  void load(const Region& tile, const Retry& retry) {
    operands_.load(Side::values, tile, values_);
    if (paired_) return paired_.set_rows(values_, tile.keys.size());
    scale_rows<Real>(values_, tile.keys.size(), head_dim_, retry.value_factor);
  }

  /// `panel` holds weights for the loaded tile. `out` is the output panel, from `panel.lane` on.
  void accumulate(const ScorePanel<Real>& panel, const Real* rescale, const Retry& retry,
                  Real* out) {
    const Region& pairs = panel.pairs;
    if (paired_) {
      paired_.add_to_panel(panel.rows_of_tile(), panel.scores, pairs.queries.size(),
                           {retry.value_factor, retry.headroom}, rescale, out);
    } else {
      ops_.accumulate(values_.from(panel.rows_of_tile().begin), pairs.keys.size(), head_dim_,
                      panel.scores.data, rescale, pairs.queries.size(), retry.guarded, out,
                      prefetcher_);
    }
    if (value_term_) value_term_.add(panel, retry.guarded, retry.value_factor, out);
  }

 private:
  const TileOps<Real>& ops_;
  const Operands<Real>& operands_;
  Prefetcher& prefetcher_;
  std::int64_t head_dim_;
  ValueTerm<Real> value_term_;
  Rows<Real> values_;
  PairedSums<Real> paired_;
};

}  // namespace heed::detail::cpu
