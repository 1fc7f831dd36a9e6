#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/retry.hpp"
#include "cpu/src/gather/scores.hpp"
#include "cpu/src/gather/softmax.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// The main loop of the forward kernel that gathers. Each thread has one worker, which owns its
/// scratch and runs one task at a time.
template <class Real>
class GatherWorker {
 public:
  GatherWorker(const GatherContext<Real>& context, Scratch<Real>& scratch)
      : problem_(context.problem),
        ops_(context.ops),
        head_dim_(problem_.v.extent[3]),
        scores_(context, scratch),
        outputs_(context, scratch, head_dim_, GatheredSoftmax<Real>::states),
        softmax_(context, outputs_),
        reweight_(context.functions.weight, ops_.isa, scratch),
        table_row_(context.functions.value_row, ops_.isa, scratch),
        row_of_pair_(scratch.take(table_row_ ? context.plan.tile_keys : 0, ops_.pitch)),
        loaded_row_(scratch.take_spread(table_row_ ? 1 : 0, head_dim_)),
        is_written_(static_cast<bool*>(scratch.take_bytes(context.task_rows()))) {}

  void run(const Region& task, bool by_block) {
    scores_.start(task, by_block);
    std::fill_n(is_written_, row_count(task), false);
    for (const Retry& retry : retries) {
      softmax_.start(task, retry.headroom);
      attend(retry);
      bool is_done = true;
      for (std::int64_t row = 0; row < row_count(task); ++row) {
        is_written_[row] = is_written_[row] || write(row, retry);
        is_done = is_done && is_written_[row];
      }
      if (is_done) return;
    }
  }

 private:
  void attend(const Retry& retry) {
    const auto open = [&](std::int64_t panel, Numbers rows) { outputs_.to_panel(panel, rows); };
    const auto close = [&](std::int64_t panel, Numbers rows) { outputs_.from_panel(panel, rows); };
    const auto use = [&](const GatheredPanel<Real>& panel) {
      if (!softmax_.step(panel)) return;  // P = e^(S - row max), in place
      if (reweight_) reweight_(panel, panel.scores, panel.scores);
      // O = rescale * O + P·V
      scores_.values.accumulate(panel.part, panel.scores.data, softmax_.rescale(), panel.lanes(),
                                retry.guarded, outputs_.panel(panel.number));
      if (table_row_) add_value_term(panel, retry.value_factor);
    };
    scores_.run({{}, open, close, use}, retry.value_factor);
  }

  /// For each pair, adds its weight times the row of Problem::value_table that the formula names.
  /// Consecutive keys with the same row are summed first.
  void add_value_term(const GatheredPanel<Real>& panel, Real factor) const {
    const Rows<Real> out{outputs_.panel(panel.number), ops_.pitch};
    table_row_(panel, panel.scores, row_of_pair_);
    for (std::int64_t lane = 0; const std::int32_t head : panel.tile.lane_heads) {
      Real sum = 0;
      for (std::int64_t key = 0; key < panel.keys(); ++key) {
        const Real named = row_of_pair_[key][lane];
        sum += panel.scores[key][lane];
        if (sum == 0 || (key + 1 < panel.keys() && row_of_pair_[key + 1][lane] == named)) continue;
        const auto row = static_cast<std::int64_t>(named);
        ops_.load(matrix_of(problem_.value_table, 0, head, {row, row + 1}, {0, head_dim_}),
                  loaded_row_);
        for (std::int64_t f = 0; f < head_dim_; ++f)
          out[f][lane] += sum * (factor * loaded_row_.data[f]);
        sum = 0;
      }
      ++lane;
    }
  }

  /// Normalises and writes a row. Returns false if it should be retried: it is not finite, and the
  /// cause is not a NaN score, which no retry can mend.
  bool write(std::int64_t row, const Retry& retry) const {
    const Region at = row_of(scores_.task, row);
    const Real row_sum = softmax_.row_sum(row);
    const bool is_finite = scale_row_(outputs_[row], round_up(head_dim_, ops_.lanes),
                                      row_sum == 0 ? 0 : 1 / (row_sum * retry.value_factor));
    ops_.store({outputs_[row], 0}, query_rows(problem_.out, at, {0, head_dim_}));
    if (&retry == retries.data()) {
      problem_.write_statistics<Real>(at.batches.begin, at.heads.begin, at.queries.begin,
                                      double{softmax_.row_max(row)},
                                      double{row_sum} / softmax_.weight_scale());
    }
    return is_finite || is_nan(row_sum);
  }

  const Problem& problem_;
  const TileOps<Real>& ops_;
  decltype(RowOps<Real>::scale_row) scale_row_ = row_ops<Real>().scale_row;
  std::int64_t head_dim_;
  GatheredScores<Real> scores_;
  TaskRows<Real> outputs_;
  GatheredSoftmax<Real> softmax_;
  GatheredFunction<Real> reweight_;  ///< the stages between the normaliser and Values
  GatheredFunction<Real> table_row_;
  Rows<Real> row_of_pair_;
  Rows<Real> loaded_row_;
  bool* is_written_;
};

}  // namespace heed::detail::cpu
