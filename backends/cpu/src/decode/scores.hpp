#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/cache_reader.hpp"
#include "cpu/src/decode/paired.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/wanted_keys.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// Evaluates a function on each item's own pairs of a tile. Past an item's keys, `out` holds
/// anything.
template <class Real>
void apply_to_heads(PreparedFunction<Real>& function, const DecodeTask& tile, Rows<Real> in,
                    Rows<Real> out) {
  tile.for_each_head([&](const Region& pairs, std::int64_t row) {
    if (!pairs.keys.empty()) function(pairs, pairs, in.from(row), out.from(row));
  });
}

/// Sets each row's entries to `value`, from the end of its item's keys up to `end`.
template <class Real>
void fill_past_keys(const DecodeTask& tile, Rows<Real> entries, std::int64_t end, Real value) {
  tile.for_each_item([&](const Region& pairs, std::int64_t first) {
    for (std::int64_t row = first; pairs.keys.size() < end && row < first + tile.item_rows(); ++row)
      std::fill(entries[row] + pairs.keys.size(), entries[row] + end, value);
  });
}

/// Computes the final scores of a task's rows with a tile of keys: Q·Kᵀ, modified and masked.
template <class Real>
class DecodeScores {
 public:
  DecodeScores(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands)
      : context_(context),
        operands_(operands),
        keys_(context, scratch, operands, Side::keys),
        wanted_(scratch),
        modify_(context.functions.modify, Lanes::keys, context.ops.isa, scratch),
        mask_(context.functions.mask, Lanes::keys, context.ops.isa, scratch),
        queries_(scratch.take_spread(context.plan.block_rows, keys_.padded_dim())),
        scores_(scratch.take_spread(context.plan.block_rows, max_decode_keys)),
        keep_(scratch.take_spread(mask_ ? context.plan.block_rows : 0, max_decode_keys)),
        paired_(context, scratch, operands) {}

  Rows<Real> rows() const { return scores_; }
  /// Whether a DotProduct serves the task that was started.
  bool is_paired() const { return static_cast<bool>(paired_); }

  void start(const DecodeTask& task) {
    const Problem& problem = context_.problem;
    keys_.start(task);
    task.for_each_head([&](const Region& pairs, std::int64_t row) {
      operands_.load(Side::queries, pairs, queries_.from(row));
    });
    paired_.start(task, queries_, scales_queries(problem) ? static_cast<Real>(problem.scale) : 1);
    for (std::int64_t row = 0; row < task.rows(); ++row) {
      std::fill(queries_[row] + problem.q.extent[3], queries_[row] + keys_.padded_dim(), Real{0});
      if (scales_queries(problem))
        ops_.scale_row(queries_[row], keys_.padded_dim(), static_cast<Real>(problem.scale));
    }
  }

  /// Fills `rows()`. Returns false, without reading K, if the mask keeps no pair. Lanes past an
  /// item's last key are masked. `next` is the tile to prefetch, and may be empty.
  bool compute(const DecodeTask& tile, bool partial, const Region& next) {
    return compute_by(tile, partial, [&] {
      if (paired_) return paired_.multiply(tile.pairs, next, late_scale(), scores_);
      multiply(queries_, tile.pairs, next);
    });
  }

  /// The same for a tile of just one of the task's items, whose rows start at `first_row`.
  bool compute_item(const DecodeTask& tile, bool partial, std::int64_t first_row) {
    return compute_by(tile, partial, [&] { multiply(queries_.from(first_row), tile.pairs, {}); });
  }

 private:
  /// The part of the scale that Q does not carry.
  Real late_scale() const {
    return scales_queries(context_.problem) ? 1 : static_cast<Real>(context_.problem.scale);
  }

  template <class Product>
  bool compute_by(const DecodeTask& tile, bool partial, const Product& product) {
    const std::int64_t keys = tile.pairs.keys.size();
    const bool masks_first = partial && !context_.functions.mask_reads_scores;
    wanted_.want_all();
    if (masks_first) {
      apply_to_heads(mask_, tile, scores_, keep_);
      fill_past_keys(tile, keep_, keys, Real{0});
      wanted_.want_nonzero(tile.pairs, keep_);
      if (!wanted_.any()) return false;
    }
    product();
    if (partial && !masks_first) apply_to_heads(mask_, tile, scores_, keep_);
    if (modify_) apply_to_heads(modify_, tile, scores_, scores_);
    const Real masked = context_.problem.template masked_score<Real>();
    if (partial) context_.ops.mask(keep_, tile.rows(), keys, masked, scores_);
    fill_past_keys(tile, scores_, round_up(keys, context_.ops.lanes), masked);
    return true;
  }

  void multiply(Rows<Real> queries, const Region& tile, const Region& next) {
    const std::int64_t rows = rows_per_kv_head(tile);
    keys_.read(tile, wanted_, next, [&](const CachePiece& piece) {
      ops_.score(queries.from(piece.head * rows), rows, piece.list, keys_.padded_dim(),
                 {scores_[piece.head * rows] + piece.first, scores_.pitch}, piece.prefetcher);
    });
    keys_.scale(tile, late_scale(), scores_);
  }

  const Context<Real>& context_;
  const RowOps<Real>& ops_ = row_ops<Real>();
  const Operands<Real>& operands_;
  CacheReader<Real> keys_;
  WantedKeys<Real> wanted_;
  PreparedFunction<Real> modify_;
  PreparedFunction<Real> mask_;
  Rows<Real> queries_;
  Rows<Real> scores_;
  Rows<Real> keep_;
  PairedDecodeScores<Real> paired_;
};

}  // namespace heed::detail::cpu
