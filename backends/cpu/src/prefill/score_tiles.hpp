#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/paired_scores.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/panel_io.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"

namespace heed::detail::cpu {

/// The scores of some queries of one block with some keys of one tile.
template <class Real>
struct ScorePanel {
  Range rows_of_tile() const {
    return {pairs.keys.begin - tile.keys.begin, pairs.keys.end - tile.keys.begin};
  }
  Range lanes() const { return {lane, lane + pairs.queries.size()}; }

  const Region& tile;
  Region pairs;
  std::int64_t block;     ///< the block's number within the task
  std::int64_t lane;      ///< the first query's column in the block; starts a vector
  Rows<Real> scores;      ///< a row for each key
  Rows<Real> raw_scores;  ///< before any stage; the same memory as `scores` unless kept
  Rows<Real> keep;        ///< 0 for a masked pair; null if no pair is masked
};

/// Computes a task's scores, modified and masked, and skips what the mask rules out. All the task's
/// blocks share each tile of K.
template <class Real>
class ScoreTiles {
 public:
  ScoreTiles(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands,
             const Task& task, Prefetcher& prefetcher, bool keeps_raw_scores = false)
      : context_(context),
        operands_(operands),
        task_(task),
        prefetcher_(prefetcher),
        modify_(context.functions.modify, Lanes::queries, context.ops.isa, scratch),
        mask_(context.functions.mask, Lanes::queries, context.ops.isa, scratch),
        head_dim_(context.problem.q.is_present() ? context.problem.q.extent[3] : 0),
        queries_(scratch.take(context.plan.task_blocks * round_up(head_dim_, widest_vector),
                              context.ops.pitch)),
        packed_keys_(scratch.take_spread(context.plan.tile_keys, head_dim_)),
        scores_(scratch.take(context.plan.tile_keys, context.ops.pitch)),
        raw_scores_(keeps_raw_scores && modify_
                        ? scratch.take(context.plan.tile_keys, context.ops.pitch)
                        : scores_),
        keep_(scratch.take(context.plan.tile_keys, context.ops.pitch)),
        io_(context.ops, scratch, std::max(head_dim_, context.plan.tile_keys)),
        paired_(context, scratch, operands.dot_for_scores(), context.plan.task_blocks, head_dim_,
                prefetcher) {}

  /// Begins a new task.
  void load_queries() {
    if (!context_.problem.q.is_present()) return;
    const auto scale =
        static_cast<Real>(scales_queries(context_.problem) ? context_.problem.scale : 1);
    const Real factor = paired_ ? 1 : scale;
    for (std::int64_t block = 0; block < task_.blocks(); ++block) {
      const Region rows = task_.block(block);
      if (operands_.has_transforms(Side::queries)) {
        operands_.load(Side::queries, rows, io_.staging());
        io_.load_staged(rows.queries.size(), head_dim_, factor, query_panel(block));
      } else {
        io_.load(operands_.matrix(Side::queries, rows), factor, query_panel(block));
      }
      if (paired_) paired_.set_panel(block, query_panel(block).data, rows.queries.size(), scale);
    }
  }

  /// Calls `visit(panel)` for each block of a tile visit that has an unmasked pair, if
  /// `wanted(block, pairs)`. The panel is trimmed to the mask, and its scores are still to be
  /// computed.
  template <class Wanted, class Visit>
  void for_each_panel(const TileVisit& tile_visit, const Wanted& wanted, const Visit& visit) {
    const Region tile = task_.region_of(tile_visit.blocks, tile_visit.keys);
    bool loaded = !context_.problem.k.is_present();
    ScorePanel<Real> panel{tile, tile, 0, 0, scores_, raw_scores_, {}};
    for (std::int64_t block = tile_visit.blocks.begin; block < tile_visit.blocks.end; ++block) {
      panel.pairs.queries = task_.queries_of({block, block + 1});
      panel.pairs.keys = tile.keys;
      Coverage coverage = tile_visit.coverage == Coverage::full
                              ? Coverage::full
                              : context_.functions.coverage(panel.pairs);
      if (coverage == Coverage::empty || !wanted(block, panel.pairs)) continue;
      panel.block = block;
      panel.lane = 0;
      panel.keep = {};
      if (coverage == Coverage::partial && context_.functions.mask_reads_scores) {
        coverage = narrow_by_bounds(panel);
      } else if (coverage == Coverage::partial) {
        narrow_by_values(panel);
      }
      if (panel.pairs.empty()) continue;
      if (!std::exchange(loaded, true)) load_keys(tile);
      if (coverage == Coverage::partial)
        panel.keep = {keep_[panel.pairs.keys.begin - tile.keys.begin] + panel.lane, keep_.pitch};
      visit(panel);
    }
  }

  /// Calls `visit(panel)` for every panel of a tile visit, with its final scores.
  template <class Visit>
  void for_each_scored_panel(const TileVisit& tile_visit, const Visit& visit) {
    const auto all = [](std::int64_t, const Region&) { return true; };
    for_each_panel(tile_visit, all, [&](const ScorePanel<Real>& panel) {
      compute_scores(panel);
      modify_and_mask(panel);
      visit(panel);
    });
  }

  /// Sets the raw scores to scale * Q·Kᵀ, or loads the given scores.
  void compute_scores(const ScorePanel<Real>& panel) {
    const Problem& problem = context_.problem;
    const TileOps<Real>& ops = context_.ops;
    const auto& [tile, pairs, block, lane, scores, raw_scores, keep] = panel;
    if (problem.scores.is_present())
      return io_.load(query_rows(problem.scores, pairs, pairs.keys), 1, raw_scores);
    const std::int64_t keys = pairs.keys.size();
    const std::int64_t queries = pairs.queries.size();
    if (paired_) {
      paired_.multiply(panel.rows_of_tile(), block, panel.lanes(), raw_scores.data);
    } else {
      ops.score(keys_.from(panel.rows_of_tile().begin), keys, head_dim_,
                query_panel(block).data + lane, queries, raw_scores.data, prefetcher_);
    }
    if (!scales_queries(problem))
      ops.scale(raw_scores.data, keys, queries, static_cast<Real>(problem.scale));
  }

  /// Turns the raw scores into the final scores, by the pipeline's score function and its mask.
  void modify_and_mask(const ScorePanel<Real>& panel) {
    const auto& [tile, pairs, block, lane, scores, raw_scores, keep] = panel;
    const bool partial = keep.data != nullptr;
    if (partial && context_.functions.mask_reads_scores) mask_(tile, pairs, raw_scores, keep);
    if (modify_) modify_(tile, pairs, raw_scores, scores);
    if (partial) {
      context_.ops.mask(keep, pairs.keys.size(), pairs.queries.size(),
                        context_.problem.template masked_score<Real>(), scores);
    }
  }

 private:
  Rows<Real> query_panel(std::int64_t block) const {
    return queries_.from(block * round_up(head_dim_, widest_vector));
  }

  void load_keys(const Region& tile) {
    keys_ = operands_.read(Side::keys, tile, packed_keys_);
    if (paired_) paired_.set_keys(keys_, tile.keys.size());
  }

  /// Trims from both ends the vectors of queries that the mask's bounds rule out. Returns the
  /// coverage of the rest.
  Coverage narrow_by_bounds(ScorePanel<Real>& panel) const {
    const Range all = panel.pairs.queries;
    Range kept{all.end, all.end};
    std::int64_t full_rows = 0;
    for (Region vector = panel.pairs; vector.queries.begin < all.end;
         vector.queries.begin = vector.queries.end) {
      vector.queries.end = std::min(vector.queries.begin + context_.ops.lanes, all.end);
      const Coverage coverage = context_.functions.coverage(vector);
      if (coverage != Coverage::empty)
        kept = {std::min(kept.begin, vector.queries.begin), vector.queries.end};
      if (coverage == Coverage::full) full_rows += vector.queries.size();
    }
    panel.pairs.queries = kept;
    panel.lane = kept.begin - all.begin;
    return full_rows == kept.size() ? Coverage::full : Coverage::partial;
  }

  /// Evaluates the mask, which costs far less than the products. Trims from both ends the keys, and
  /// the vectors of queries, that have no kept pair.
  void narrow_by_values(ScorePanel<Real>& panel) {
    Region& pairs = panel.pairs;
    mask_(panel.tile, pairs, scores_, keep_);
    const auto [rows, columns] =
        context_.ops.kept_part(keep_.data, pairs.keys.size(), pairs.queries.size());
    pairs.keys = {pairs.keys.begin + rows.begin, pairs.keys.begin + rows.end};
    pairs.queries = {pairs.queries.begin + columns.begin, pairs.queries.begin + columns.end};
    panel.lane = columns.begin;
  }

  const Context<Real>& context_;
  const Operands<Real>& operands_;
  const Task& task_;
  Prefetcher& prefetcher_;
  PreparedFunction<Real> modify_;
  PreparedFunction<Real> mask_;
  std::int64_t head_dim_;
  Rows<Real> queries_;  ///< a panel for each block
  Rows<Real> packed_keys_;
  Rows<Real> keys_{};
  Rows<Real> scores_;
  Rows<Real> raw_scores_;
  Rows<Real> keep_;
  PanelIo<Real> io_;
  PairedScores<Real> paired_;
};

}  // namespace heed::detail::cpu
