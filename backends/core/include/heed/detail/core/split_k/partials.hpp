#pragma once

// Split-K: a row's keys are cut into splits, each split gives a partial result, and the partials
// are combined. Decode splits a long cache, and heed::mpi has a split for each rank.

#include <cmath>
#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// The numbers from one partial to the next. A partial is its normalised output, its row max and
/// its row sum, padded to a multiple of 4. An lse would not do: beside a huge row max, the
/// logarithm of the row sum would be rounded away.
HEED_DETAIL_FUNCTION std::int64_t partial_pitch(std::int64_t head_dim) {
  return round_up(head_dim + 2, 4);
}

/// Redirects a problem's output and statistics to partials in `memory`, one for each row of these
/// extents.
template <class Real>
void write_partials_to(Problem& problem, Real* memory, std::int64_t sequences, std::int64_t heads,
                       std::int64_t rows) {
  const std::int64_t head_dim = problem.v.extent[3];
  problem.out = packed_array(memory, {sequences, heads, rows, partial_pitch(head_dim)});
  problem.out.extent[3] = head_dim;
  problem.drop_statistics();
  if (problem.pointwise || memory == nullptr) return;
  problem.max_and_sum = problem.out;
  problem.max_and_sum.data = memory + head_dim;
  problem.max_and_sum.extent[3] = 2;
}

/// The partials of one row, which lie `stride` apart, and the row max and row sum over them all.
template <class Real>
class Partials {
 public:
  HEED_DETAIL_FUNCTION Partials(const Problem& problem, const Real* first, std::int64_t count,
                                std::int64_t stride)
      : first_(first),
        count_(count),
        stride_(stride),
        head_dim_(problem.v.extent[3]),
        pointwise_(problem.pointwise) {
    if (pointwise_) return;
    for (std::int64_t n = 0; n < count; ++n) row_max_ = max(row_max_, partial(n)[head_dim_]);
    for (std::int64_t n = 0; n < count; ++n) row_sum_ += weight(n);
  }

  HEED_DETAIL_FUNCTION std::int64_t count() const { return count_; }
  HEED_DETAIL_FUNCTION const Real* partial(std::int64_t n) const { return first_ + n * stride_; }
  HEED_DETAIL_FUNCTION Real row_max() const { return row_max_; }
  HEED_DETAIL_FUNCTION Real row_sum() const { return row_sum_; }

  /// The factor on a partial's output. If it is 0, the partial counts for nothing, whatever it
  /// holds.
  HEED_DETAIL_FUNCTION Real share(std::int64_t n) const {
    if (pointwise_) return 1;
    return row_sum_ == 0 ? 0 : weight(n) / row_sum_;
  }

 private:
  HEED_DETAIL_FUNCTION Real weight(std::int64_t n) const {
    const Real own_max = partial(n)[head_dim_];
    return partial(n)[head_dim_ + 1] * (own_max == row_max_ ? 1 : std::exp(own_max - row_max_));
  }

  const Real* first_;
  std::int64_t count_;
  std::int64_t stride_;
  std::int64_t head_dim_;
  bool pointwise_;
  Real row_max_ = -largest_finite<Real>;
  Real row_sum_ = 0;
};

}  // namespace heed::detail
