#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/scores.hpp"
#include "cpu/src/simd/row_ops.hpp"
#include "heed/detail/core/softmax_start.hpp"

namespace heed::detail::cpu {

/// The online softmax of a decode task's rows. It turns scores into unnormalised weights, scaled by
/// 2^headroom, and keeps each row's divisor. The first split starts from the sink, if there is one.
/// With a pointwise normaliser the scores are already weights, and the divisor is just the scale.
template <class Real>
class DecodeNormaliser {
 public:
  DecodeNormaliser(const Context<Real>& context, const DecodeTask& task)
      : context_(context), task_(task) {}

  /// Begins a pass over the task's keys. It may use `scores` to seed the row max.
  void start(int headroom, DecodeScores<Real>& scores) {
    headroom_ = headroom;
    weight_scale_ = static_cast<Real>(std::int64_t{1} << headroom);
    task_.for_each_head([&](const Region& pairs, std::int64_t row) {
      const SoftmaxStart<Real> first(context_.problem, pairs.heads.begin, task_.split == 0);
      std::fill_n(row_max_ + row, pairs.queries.size(), first.row_max);
      std::fill_n(row_sum_ + row, pairs.queries.size(),
                  weight_scale_ * (is_softmax() ? first.row_sum : 1));
    });
    // A seed is computed in `Real`. A huge score from a dot product could fall far below its own.
    if (!context_.functions.score_reads_key || !is_softmax() || scores.is_paired()) return;
    for (std::int64_t row = 0; row < task_.rows(); row += task_.item_rows()) {
      if (task_.item_of(row).splits > 1) seed_row_max(row, scores);
    }
  }

  /// Turns a tile's scores into weights, in place, and updates the row max and row sum.
  void softmax_step(Rows<Real> scores, std::int64_t keys) {
    if (is_softmax())
      ops_.softmax_step(scores, task_.rows(), keys, headroom_, {row_max_, row_sum_, rescales_});
  }

  /// The part of the weight scale that `softmax_step` leaves for P·V to apply.
  Real pending_scale() const { return is_softmax() ? 1 : weight_scale_; }

  /// For each row, what the last step multiplies the earlier output by; or null, for 1.
  const Real* rescales() const { return is_softmax() ? rescales_ : nullptr; }

  /// What normalises a row's output, if V was multiplied by `factor`.
  Real reciprocal(std::int64_t row, Real factor) const {
    return row_sum_[row] == 0 ? 0 : 1 / (row_sum_[row] * factor);
  }

  Real row_max(std::int64_t row) const { return row_max_[row]; }
  /// The row sum without the weight scale.
  Real row_sum(std::int64_t row) const { return row_sum_[row] / weight_scale_; }

 private:
  bool is_softmax() const { return !context_.problem.pointwise; }

  /// Under a decaying bias a row's greatest scores are near its own position. If the row max starts
  /// from those scores, the weights of a far split underflow to 0, and its V is not read.
  void seed_row_max(std::int64_t first_row, DecodeScores<Real>& scores) {
    const DecodeItem& item = task_.item_of(first_row);
    const Region& pairs = item.pairs;
    const std::int64_t past = pairs.query_offset + pairs.queries.end - pairs.key_offset;
    const Region near = pairs.with_keys(
        Range{past - round_up(pairs.queries.size(), widest_vector), past}.within(item.kept));
    if (near.empty() ||
        !scores.compute_item({near, task_.split, {&item, 1}},
                             context_.functions.coverage(near) != Coverage::full, first_row))
      return;
    for (std::int64_t row = first_row; row < first_row + task_.item_rows(); ++row) {
      const Real before = row_max_[row];
      for (std::int64_t key = 0; key < near.keys.size(); ++key)
        row_max_[row] = max(row_max_[row], scores.rows()[row - first_row][key]);
      if (row_sum_[row] != 0) row_sum_[row] *= std::exp(before - row_max_[row]);
    }
  }

  alignas(cache_line) Real row_max_[max_decode_rows] = {};
  alignas(cache_line) Real row_sum_[max_decode_rows] = {};
  alignas(cache_line) Real rescales_[max_decode_rows] = {};
  const Context<Real>& context_;
  const RowOps<Real>& ops_ = row_ops<Real>();
  const DecodeTask& task_;
  int headroom_ = 0;
  Real weight_scale_ = 1;
};

}  // namespace heed::detail::cpu
