#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/cache_reader.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/wanted_keys.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// Calls `visit(pairs, first_row)` for each head of a region, whose queries are stacked as rows.
template <class Visit>
void for_each_head(const Region& region, const Visit& visit) {
  Region one = region;
  for (std::int64_t head = region.heads.begin; head < region.heads.end; ++head) {
    one.heads = {head, head + 1};
    visit(one, (head - region.heads.begin) * region.queries.size());
  }
}

template <class Real>
void apply_to_heads(PreparedFunction<Real>& function, const Region& tile, Rows<Real> in,
                    Rows<Real> out) {
  for_each_head(tile, [&](const Region& pairs, std::int64_t row) {
    function(pairs, pairs, in.from(row), out.from(row));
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
        keep_(scratch.take_spread(mask_ ? context.plan.block_rows : 0, max_decode_keys)) {}

  Rows<Real> rows() const { return scores_; }

  void start(const DecodeTask& task) {
    const Problem& problem = context_.problem;
    rows_ = task.rows();
    keys_.start(task);
    for_each_head(task.pairs, [&](const Region& pairs, std::int64_t row) {
      operands_.load(Side::queries, pairs, queries_.from(row));
    });
    for (std::int64_t row = 0; row < rows_; ++row) {
      std::fill(queries_[row] + problem.q.extent[3], queries_[row] + keys_.padded_dim(), Real{0});
      if (scales_queries(problem))
        ops_.scale_row(queries_[row], keys_.padded_dim(), static_cast<Real>(problem.scale));
    }
  }

  /// Fills `rows()`. Returns false, without reading K, if the mask keeps no pair. Lanes past the
  /// last key are masked. `next` is the tile to prefetch, and may be empty.
  bool compute(const Region& tile, bool partial, const Region& next) {
    const Problem& problem = context_.problem;
    const std::int64_t keys = tile.keys.size();
    const bool masks_first = partial && !context_.functions.mask_reads_scores;
    wanted_.want_all();
    if (masks_first) {
      apply_to_heads(mask_, tile, scores_, keep_);
      wanted_.want_nonzero(tile, keep_);
      if (!wanted_.any()) return false;
    }
    multiply(tile, next);
    if (partial && !masks_first) apply_to_heads(mask_, tile, scores_, keep_);
    if (modify_) apply_to_heads(modify_, tile, scores_, scores_);
    const Real masked = problem.template masked_score<Real>();
    if (partial) context_.ops.mask(keep_, rows_, keys, masked, scores_);
    for (std::int64_t row = 0; keys % context_.ops.lanes != 0 && row < rows_; ++row) {
      std::fill(scores_[row] + keys, scores_[row] + round_up(keys, context_.ops.lanes), masked);
    }
    return true;
  }

 private:
  void multiply(const Region& tile, const Region& next) {
    const Problem& problem = context_.problem;
    const std::int64_t rows = rows_per_kv_head(tile);
    keys_.read(tile, wanted_, next, [&](const CachePiece& piece) {
      ops_.score(queries_.from(piece.head * rows), rows, piece.list, keys_.padded_dim(),
                 {scores_[piece.head * rows] + piece.first, scores_.pitch}, piece.prefetcher);
    });
    keys_.scale(tile, scales_queries(problem) ? 1 : static_cast<Real>(problem.scale), scores_);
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
  std::int64_t rows_ = 0;
};

}  // namespace heed::detail::cpu
