#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/attempts.hpp"
#include "cpu/src/context.hpp"
#include "cpu/src/score_tiles.hpp"
#include "cpu/src/scratch.hpp"
#include "cpu/src/sweep.hpp"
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
    room_ = std::ldexp(Real{1}, headroom);
    std::fill_n(state(block).peak, states_.pitch, first.peak);
    std::fill_n(state(block).total, states_.pitch,
                room_ * (context_.problem.pointwise ? 1 : first.total));
    std::fill_n(state(block).rescale, states_.pitch, Real{1});
  }

  /// Returns false, and may leave the scores as they were, if every weight would be 0.
  bool weigh(const ScorePanel<Real>& panel) const {
    const std::int64_t keys = panel.pairs.keys.size();
    const std::int64_t queries = panel.pairs.queries.size();
    if (context_.problem.pointwise) {
      context_.ops.scale(panel.scores.data, keys, queries, room_);
      return true;
    }
    return context_.ops.soften(panel.scores.data, keys, queries, headroom_,
                               state(panel.block, panel.lane));
  }

  /// The sums have been made with values that carry `factor`.
  void finish(std::int64_t block, Real factor = 1) const {
    std::transform(state(block).total, state(block).total + states_.pitch, reciprocals(block),
                   [factor](Real total) { return total == 0 ? 0 : 1 / (total * factor); });
  }

  void write_statistics() const {
    if (!context_.problem.wants_statistics()) return;
    const Region& pairs = task_.pairs;
    for (std::int64_t row = 0; row < pairs.queries.size(); ++row) {
      const SoftmaxState<Real> sums = state(row / task_.block_rows, row % task_.block_rows);
      context_.problem.write_statistics(pairs.batches.begin, pairs.heads.begin,
                                        pairs.queries.begin + row, double{*sums.peak},
                                        double{*sums.total} / room_);
    }
  }

  SoftmaxState<Real> state(std::int64_t block, std::int64_t lane = 0) const {
    const Rows<Real> rows = states_.from(block * state_rows);
    return {rows[0] + lane, rows[1] + lane, rows[2] + lane};
  }

  /// Of the totals, after `finish`.
  Real* reciprocals(std::int64_t block) const { return states_[block * state_rows + 3]; }

  /// 2^headroom
  Real room() const { return room_; }

 private:
  static constexpr std::int64_t state_rows = 4;

  const Context<Real>& context_;
  const Task& task_;
  Rows<Real> states_;
  int headroom_ = 0;
  Real room_ = 1;
};

}  // namespace heed::detail::cpu
