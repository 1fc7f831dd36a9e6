#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/retry.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "heed/detail/core/softmax_start.hpp"

namespace heed::detail::cpu {

/// Turns a task's scores into weights, each with a factor of 2^headroom, and keeps what its rows
/// are to be divided by: the online softmax's totals, or for a pointwise normaliser, that factor.
template <class Real>
class Normaliser {
 public:
  Normaliser(const Context<Real>& context, Scratch<Real>& scratch, const Task& task)
      : context_(context),
        task_(task),
        states_(scratch.take(context.plan.task_blocks * state_rows, context.ops.pitch)) {}

  void start(std::int64_t block, int headroom) {
    const SoftmaxStart<Real> first(context_.problem, task_.pairs.heads.begin);
    headroom_ = headroom;
    weight_scale_ = std::ldexp(Real{1}, headroom);
    std::fill_n(state(block).row_max, states_.pitch, first.peak);
    std::fill_n(state(block).row_sum, states_.pitch,
                weight_scale_ * (context_.problem.pointwise ? 1 : first.total));
    std::fill_n(state(block).rescale, states_.pitch, Real{1});
  }

  /// Returns false, and may leave the scores as they were, if every weight would be 0.
  bool softmax_step(const ScorePanel<Real>& panel) const {
    const std::int64_t keys = panel.pairs.keys.size();
    const std::int64_t queries = panel.pairs.queries.size();
    if (context_.problem.pointwise) {
      context_.ops.scale(panel.scores.data, keys, queries, weight_scale_);
      return true;
    }
    return context_.ops.softmax_step(panel.scores.data, keys, queries, headroom_,
                                     state(panel.block, panel.lane));
  }

  /// The sums have been made with values that carry `factor`.
  void finish(std::int64_t block, Real factor = 1) const {
    std::transform(state(block).row_sum, state(block).row_sum + states_.pitch, reciprocals(block),
                   [factor](Real row_sum) { return row_sum == 0 ? 0 : 1 / (row_sum * factor); });
  }

  void write_statistics() const {
    if (!context_.problem.wants_statistics()) return;
    const Region& pairs = task_.pairs;
    for (std::int64_t row = 0; row < pairs.queries.size(); ++row) {
      const SoftmaxState<Real> sums = state(row / task_.block_rows, row % task_.block_rows);
      context_.problem.write_statistics(pairs.batches.begin, pairs.heads.begin,
                                        pairs.queries.begin + row, double{*sums.row_max},
                                        double{*sums.row_sum} / weight_scale_);
    }
  }

  SoftmaxState<Real> state(std::int64_t block, std::int64_t lane = 0) const {
    const Rows<Real> rows = states_.from(block * state_rows);
    return {rows[0] + lane, rows[1] + lane, rows[2] + lane};
  }

  /// Of the totals, after `finish`.
  Real* reciprocals(std::int64_t block) const { return states_[block * state_rows + 3]; }

  /// 2^headroom
  Real weight_scale() const { return weight_scale_; }

 private:
  static constexpr std::int64_t state_rows = 4;

  const Context<Real>& context_;
  const Task& task_;
  Rows<Real> states_;
  int headroom_ = 0;
  Real weight_scale_ = 1;
};

}  // namespace heed::detail::cpu
