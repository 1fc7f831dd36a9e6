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

/// The online softmax of a task's rows. It turns scores into unnormalised weights, scaled by
/// 2^headroom, and keeps each row's divisor. A row starts from its sink, if there is one. With a
/// pointwise normaliser the scores are already weights, and the divisor is just the scale.
template <class Real>
class Normaliser {
 public:
  Normaliser(const Context<Real>& context, Scratch<Real>& scratch, const Task& task)
      : context_(context),
        task_(task),
        states_(scratch.take(context.plan.task_blocks * state_rows, context.ops.pitch)) {}

  bool is_softmax() const { return !context_.problem.pointwise; }

  void start(std::int64_t block, int headroom) {
    const SoftmaxStart<Real> first(context_.problem, task_.pairs.heads.begin);
    headroom_ = headroom;
    weight_scale_ = std::ldexp(Real{1}, headroom);
    std::fill_n(state(block).row_max, states_.pitch, first.row_max);
    std::fill_n(state(block).row_sum, states_.pitch,
                weight_scale_ * (context_.problem.pointwise ? 1 : first.row_sum));
    std::fill_n(state(block).rescale, states_.pitch, Real{1});
  }

  /// Turns a panel's scores into weights, and updates the row max and row sum. Returns false if
  /// every weight would be 0, and may then leave the scores as they were.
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

  /// Computes a block's `reciprocals`. `factor` is the one by which V was multiplied.
  void finish(std::int64_t block, Real factor = 1) const {
    std::transform(state(block).row_sum, state(block).row_sum + states_.pitch, reciprocals(block),
                   [factor](Real row_sum) { return row_sum == 0 ? 0 : 1 / (row_sum * factor); });
  }

  void write_statistics() const {
    if (!context_.problem.wants_statistics()) return;
    const Region& pairs = task_.pairs;
    for (std::int64_t row = 0; row < pairs.queries.size(); ++row) {
      const SoftmaxState<Real> sums = state(row / task_.block_rows, row % task_.block_rows);
      context_.problem.template write_statistics<Real>(
          pairs.batches.begin, pairs.heads.begin, pairs.queries.begin + row, double{*sums.row_max},
          double{*sums.row_sum} / weight_scale_);
    }
  }

  SoftmaxState<Real> state(std::int64_t block, std::int64_t lane = 0) const {
    const Rows<Real> rows = states_.from(block * state_rows);
    return {rows[0] + lane, rows[1] + lane, rows[2] + lane};
  }

  /// What each output row is to be multiplied by, once `finish` has run.
  Real* reciprocals(std::int64_t block) const { return states_[block * state_rows + 3]; }

  /// An upper bound on the absolute weight of `scores`, without the weight scale. It is 0 only if
  /// every weight is 0.
  double max_weight(Interval<Real> scores, Real row_max) const {
    if (scores.irregular) return highest<double>;
    if (context_.problem.pointwise) return std::max(-scores.lo, scores.hi);
    const Real gap = scores.hi - row_max;
    if (gap < underflow_exponent<Real>) return 0;
    return gap < 0 ? std::exp(double{gap}) : highest<double>;
  }

  /// The factor on every weight: 2^headroom.
  Real weight_scale() const { return weight_scale_; }

 private:
  /// For each block: the row max, the row sum, the rescale factor and the reciprocal.
  static constexpr std::int64_t state_rows = 4;

  const Context<Real>& context_;
  const Task& task_;
  Rows<Real> states_;
  int headroom_ = 0;
  Real weight_scale_ = 1;
};

}  // namespace heed::detail::cpu
