#pragma once

// Decode's two products by a DotProduct, for a task with enough rows to repay packing K and V.

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/paired_scores.hpp"
#include "cpu/src/common/paired_sums.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/plan.hpp"

namespace heed::detail::cpu {

/// Packing an entry takes about as long as the dot products that it spares 16 rows. Only an item's
/// own rows count, so that its bits do not depend on the items that are stacked with it.
inline constexpr std::int64_t least_paired_rows = 32;
static_assert(least_paired_rows > few_rows, "such a task has one KV head");
static_assert(max_decode_keys <= max_tile_keys);

inline bool has_rows_to_pair(const Region& group) {
  return rows_per_item_and_kv_head(group) >= least_paired_rows;
}

/// Q·Kᵀ, as in prefill, with the scores transposed back into rows.
template <class Real>
class PairedDecodeScores {
 public:
  PairedDecodeScores(const Context<Real>& context, Scratch<Real>& scratch,
                     const Operands<Real>& operands)
      : ops_(context.ops),
        operands_(operands),
        head_dim_(context.problem.q.extent[3]),
        paired_(context, scratch,
                context.plan.block_rows >= least_paired_rows ? operands.dot_for_scores() : nullptr,
                divide_up(context.plan.block_rows, ops_.block_rows), head_dim_, prefetcher_),
        panels_(scratch.take(paired_ ? divide_up(context.plan.block_rows, ops_.block_rows) *
                                           round_up(head_dim_, widest_vector)
                                     : 0,
                             ops_.pitch)),
        keys_(scratch.take_spread(paired_ ? max_decode_keys : 0, head_dim_)),
        scores_(scratch.take(paired_ ? max_decode_keys : 0, ops_.pitch)) {}

  /// Whether it serves the task that was started.
  explicit operator bool() const { return rows_ > 0; }

  void start(const DecodeTask& task, Rows<Real> queries, Real factor) {
    rows_ = paired_ && has_rows_to_pair(task.pairs) ? task.rows() : 0;
    for_each_block([&](std::int64_t block, Range rows) {
      const Rows<Real> panel = panels_.from(block * round_up(head_dim_, widest_vector));
      ops_.transpose(queries.from(rows.begin), rows.size(), head_dim_, 1, panel);
      paired_.set_panel(block, panel.data, rows.size(), factor);
    });
  }

  void multiply(const Region& tile, const Region& next, Real factor, Rows<Real> to) {
    const std::int64_t keys = tile.keys.size();
    operands_.load(Side::keys, tile, keys_);
    paired_.set_keys(keys_, keys);
    if (!next.empty()) prefetcher_.set(Prefetcher::Slot::keys, operands_.matrix(Side::keys, next));
    for_each_block([&](std::int64_t block, Range rows) {
      paired_.multiply({0, keys}, block, {0, rows.size()}, scores_.data);
      ops_.transpose(scores_, keys, rows.size(), factor, to.from(rows.begin));
    });
  }

 private:
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    for (std::int64_t row = 0; row < rows_; row += ops_.block_rows)
      visit(row / ops_.block_rows, Range{row, std::min(row + ops_.block_rows, rows_)});
  }

  const TileOps<Real>& ops_;
  const Operands<Real>& operands_;
  std::int64_t head_dim_;
  Prefetcher prefetcher_;
  PairedScores<Real> paired_;
  Rows<Real> panels_;
  Rows<Real> keys_;
  Rows<Real> scores_;
  std::int64_t rows_ = 0;
};

/// P·V.
template <class Real>
class PairedDecodeValues {
 public:
  PairedDecodeValues(const Context<Real>& context, Scratch<Real>& scratch,
                     const Operands<Real>& operands)
      : operands_(operands),
        paired_(context, scratch,
                context.plan.block_rows >= least_paired_rows
                    ? dot_product_for(context, context.problem.v)
                    : nullptr,
                {max_decode_keys, context.problem.v.extent[3], context.plan.block_rows,
                 max_decode_keys},
                prefetcher_),
        values_(scratch.take_spread(paired_ ? max_decode_keys : 0, context.problem.v.extent[3])) {}

  bool serves(const Region& tile) const { return paired_ && has_rows_to_pair(tile); }

  void add(const Region& tile, const Region& next, Rows<Real> weights,
           typename PairedSums<Real>::Scaling scaling, Rows<Real> out) {
    operands_.load(Side::values, tile, values_);
    paired_.set_rows(values_, tile.keys.size());
    if (!next.empty())
      prefetcher_.set(Prefetcher::Slot::values, operands_.matrix(Side::values, next));
    paired_.add_to_rows({0, tile.keys.size()}, weights, rows_per_kv_head(tile), scaling, out);
  }

 private:
  const Operands<Real>& operands_;
  Prefetcher prefetcher_;
  PairedSums<Real> paired_;
  Rows<Real> values_;
};

}  // namespace heed::detail::cpu
