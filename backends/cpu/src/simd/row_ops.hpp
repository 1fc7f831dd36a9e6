#pragma once

// The arithmetic on rows whose entries lie along the vector lanes, compiled for each Highway
// target. Decode uses it, having too few queries to fill the lanes of a panel, and so do dK and dV.

#include <algorithm>
#include <cstdint>

#include "cpu/src/simd/tile_ops.hpp"

namespace heed::detail::cpu {

/// The addresses of rows that may lie anywhere, as in pages. Each row is whole vectors long.
struct RowList {
  const void* const* rows = nullptr;
  std::int64_t count = 0;
  Element element = element_of<float>;
};

/// Prefetches a list of rows, spread evenly over a product. `pace` is told how many times the
/// product will call `advance`.
class RowPrefetcher {
 public:
  static constexpr std::int64_t page_bytes = 4 << 10;
  static constexpr std::int64_t most_streams = 4;  // a tuning value

  RowPrefetcher() = default;
  /// If `interleaved`, the list is cut into streams of at least a page, which take turns line by
  /// line. That takes more instructions, but a core reads several pages at once faster than one.
  RowPrefetcher(const RowList& list, std::int64_t row_bytes, bool interleaved)
      : rows_(list.rows), count_(list.count), bytes_(row_bytes), interleaved_(interleaved) {}

  void pace(std::int64_t advances) {
    const auto streams = std::clamp<std::int64_t>(count_ * bytes_ / page_bytes, 1, most_streams);
    stream_rows_ = interleaved_ ? divide_up(count_, streams) : count_;
    const std::int64_t steps = stream_rows_ * (interleaved_ ? divide_up(bytes_, cache_line) : 1);
    rate_ = divide_up(steps * one_step, std::max<std::int64_t>(advances, 1));
  }

  /// Gives up its first `count` rows, to a prefetcher for some work that comes first.
  RowPrefetcher split_off(std::int64_t count) {
    const RowList first{rows_, std::min(count, count_)};
    rows_ += first.count;
    count_ -= first.count;
    return {first, bytes_, interleaved_};
  }

  void advance() {
    for (credit_ += rate_; credit_ > 0 && row_ < stream_rows_; credit_ -= one_step) {
      if (interleaved_) {
        for (std::int64_t row = row_; row < count_; row += stream_rows_) fetch(row, byte_);
        byte_ += cache_line;
        if (byte_ < bytes_) continue;
        byte_ = 0;
      } else {
        for (std::int64_t byte = 0; byte < bytes_; byte += cache_line) fetch(row_, byte);
      }
      ++row_;
    }
  }

 private:
  /// The rate and the credit are fixed-point counts of steps, in which this is 1. A step is a row,
  /// or a cache line of each stream.
  static constexpr std::int64_t one_step = 1 << 16;

  void fetch(std::int64_t row, std::int64_t byte) const {
    __builtin_prefetch(static_cast<const char*>(rows_[row]) + byte, 0, prefetch_to_l2);
  }

  const void* const* rows_ = nullptr;
  std::int64_t count_ = 0;
  std::int64_t bytes_ = 0;
  bool interleaved_ = false;
  std::int64_t stream_rows_ = 0;
  std::int64_t row_ = 0;  ///< the next step's place in the first stream
  std::int64_t byte_ = 0;
  std::int64_t rate_ = 0;
  std::int64_t credit_ = 0;
};

/// The arguments of out[r] = rescale[r] * out[r] + factor * the sum over t of weights[r][t] *
/// list[t].
template <class Real>
struct RowProduct {
  Rows<Real> weights;
  std::int64_t rows;
  RowList list;
  std::int64_t padded_dim;
  Rows<Real> out;
  const Real* rescale = nullptr;  ///< 1 if null
  Real factor = 1;
  /// Whether to leave out terms of weight 0, so that a masked NaN or infinity does not spread.
  /// Other results have the same bits.
  bool guarded = false;

  // A list may come in pieces, with the same result. `carried` holds the sums between pieces.
  Rows<Real> carried = {};
  bool resumes = false;  ///< whether a piece came before this
  bool pauses = false;   ///< whether another piece follows
};

/// The bits of an fp8 number, moved to their places in a float16, make one that lacks this factor.
inline constexpr float fp8_factor = 0x1p8F;

/// Rows of scores are aligned, and are worked on in whole vectors.
template <class Real>
struct RowOps {
  /// Whether the products can read a RowList of this type, widening it as they go.
  bool (*reads_in_place)(Element element);

  /// Turns rows of fp8 into float16 that lack `fp8_factor`. Null if the products cannot read that.
  void (*widen_fp8)(RowList list, std::int64_t padded_dim, Rows<float16> to,
                    RowPrefetcher prefetcher);

  /// scores[r][t] = q[r] · list[t]. The list is padded to whole vectors.
  void (*score)(Rows<Real> q, std::int64_t rows, RowList list, std::int64_t padded_dim,
                Rows<Real> scores, RowPrefetcher prefetcher);

  void (*accumulate)(const RowProduct<Real>& product, RowPrefetcher prefetcher);

  /// Does what TileOps::softmax_step does, with keys along the lanes and a state entry for each
  /// row.
  void (*softmax_step)(Rows<Real> scores, std::int64_t rows, std::int64_t keys, int headroom,
                       SoftmaxState<Real> state);

  /// Multiplies each column by its factor. If `guarded`, 0 stays 0.
  void (*scale_columns)(Rows<Real> scores, std::int64_t rows, std::int64_t keys,
                        const Real* factors, bool guarded);

  /// Sets `marks[t]` to 0 if column t is all 0, and else to 1. Returns whether every mark is 1.
  bool (*mark_columns)(Rows<Real> scores, std::int64_t rows, std::int64_t keys, Real* marks);

  /// Returns whether the result is all finite.
  bool (*scale_row)(Real* row, std::int64_t padded_dim, Real factor);
};

/// For the same target as `tile_ops`.
template <class Real>
const RowOps<Real>& row_ops();
template <>
const RowOps<float>& row_ops();
template <>
const RowOps<double>& row_ops();

}  // namespace heed::detail::cpu
