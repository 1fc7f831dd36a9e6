#pragma once

// A row's result over some of its keys, and how such parts are joined.

#include <cmath>
#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// A part is its normalised output, followed by its row max and its total (see Problem::totals).
HEED_DETAIL_FUNCTION std::int64_t partial_pitch(std::int64_t head_dim) {
  return round_up(head_dim + 2, 4);
}

/// Has a problem write parts to `memory`, which has room for those of an output of these extents.
template <class Real>
void write_partials_to(Problem& problem, Real* memory, std::int64_t sequences, std::int64_t heads,
                       std::int64_t rows) {
  const std::int64_t head_dim = problem.v.extent[3];
  problem.out = packed_array(memory, {sequences, heads, rows, partial_pitch(head_dim)});
  problem.out.extent[3] = head_dim;
  problem.lse = problem.max_and_sum = {};
  if (problem.pointwise || memory == nullptr) return;
  problem.max_and_sum = problem.out;
  problem.max_and_sum.data = memory + head_dim;
  problem.max_and_sum.extent[3] = 2;
}

/// The parts of one row, `stride` apart.
template <class Real>
class Partials {
 public:
  HEED_DETAIL_FUNCTION Partials(const Problem& problem, const Real* first, std::int64_t count,
                                std::int64_t stride)
      : first_(first),
        count_(count),
        stride_(stride),
        width_(problem.v.extent[3]),
        pointwise_(problem.pointwise) {
    if (pointwise_) return;
    for (std::int64_t n = 0; n < count; ++n) peak_ = max(peak_, part(n)[width_]);
    for (std::int64_t n = 0; n < count; ++n) total_ += weight(n);
  }

  HEED_DETAIL_FUNCTION std::int64_t count() const { return count_; }
  HEED_DETAIL_FUNCTION const Real* part(std::int64_t n) const { return first_ + n * stride_; }
  HEED_DETAIL_FUNCTION Real peak() const { return peak_; }
  HEED_DETAIL_FUNCTION Real total() const { return total_; }

  /// The factor on a part. If it is 0 the part counts for nothing, whatever its output.
  HEED_DETAIL_FUNCTION Real share(std::int64_t n) const {
    if (pointwise_) return 1;
    return total_ == 0 ? 0 : weight(n) / total_;
  }

 private:
  HEED_DETAIL_FUNCTION Real weight(std::int64_t n) const {
    const Real peak = part(n)[width_];
    return part(n)[width_ + 1] * (peak == peak_ ? 1 : std::exp(peak - peak_));
  }

  const Real* first_;
  std::int64_t count_;
  std::int64_t stride_;
  std::int64_t width_;
  bool pointwise_;
  Real peak_ = -largest_finite<Real>;
  Real total_ = 0;
};

}  // namespace heed::detail
