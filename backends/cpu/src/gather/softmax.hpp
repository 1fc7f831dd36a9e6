#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/gather/scores.hpp"
#include "cpu/src/gather/task_rows.hpp"
#include "heed/detail/core/softmax_start.hpp"

namespace heed::detail::cpu {

/// The online softmax of a task's rows, whose states follow their features in `rows`.
template <class Real>
class GatheredSoftmax {
 public:
  static constexpr std::int64_t states = 2;

  GatheredSoftmax(const GatherContext<Real>& context, const TaskRows<Real>& rows)
      : problem_(context.problem), ops_(context.ops), rows_(rows) {
    std::ranges::fill(rescale_, Real{1});
  }

  /// Clears the rows. Weights will be scaled by 2^headroom.
  void start(const Region& task, int headroom) {
    headroom_ = headroom;
    weight_scale_ = std::ldexp(Real{1}, headroom);
    rows_.clear(row_count(task));
    for (std::int64_t n = 0; n < task.heads.size(); ++n) {
      const SoftmaxStart<Real> first(problem_, task.heads.begin + n);
      for (std::int64_t row = n; row < row_count(task); row += task.heads.size()) {
        rows_.states(row)[0] = first.row_max;
        rows_.states(row)[1] = weight_scale_ * (problem_.pointwise ? 1 : first.row_sum);
      }
    }
  }

  /// As Normaliser::softmax_step.
  bool step(const GatheredPanel<Real>& panel) {
    if (problem_.pointwise) {
      ops_.scale(panel.scores.data, panel.keys(), panel.lanes(), weight_scale_);
      return true;
    }
    return ops_.softmax_step(
        panel.scores.data, panel.keys(), panel.lanes(), headroom_,
        {rows_.panel_state(panel.number, 0), rows_.panel_state(panel.number, 1), rescale_});
  }

  /// What the last step multiplies the earlier output by.
  const Real* rescale() const { return rescale_; }
  Real weight_scale() const { return weight_scale_; }
  Real row_max(std::int64_t row) const { return rows_.states(row)[0]; }
  /// With the weight scale.
  Real row_sum(std::int64_t row) const { return rows_.states(row)[1]; }

 private:
  alignas(cache_line) Real rescale_[max_block_rows];
  const Problem& problem_;
  const TileOps<Real>& ops_;
  const TaskRows<Real>& rows_;
  int headroom_ = 0;
  Real weight_scale_ = 1;
};

}  // namespace heed::detail::cpu
