#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "cpu/src/common/matrix.hpp"

namespace heed::detail::cpu {

/// A software prefetcher for the matrices that will be needed next. The matrix products call
/// `advance` at intervals, so that memory traffic overlaps with the FMAs.
class Prefetcher {
 public:
  /// The slots are fetched in this order.
  enum class Slot { keys, values, output, queries };

  bool is_idle() const { return next_ == queue_.size(); }

  void set(Slot slot, Matrix matrix) {
    if (matrix.column_stride != 1) {
      std::swap(matrix.rows, matrix.columns);
      std::swap(matrix.row_stride, matrix.column_stride);
    }
    const bool has_runs = matrix.column_stride == 1 && matrix.rows > 0 && matrix.columns > 0;
    const auto index = static_cast<std::size_t>(slot);
    queue_[index] = {static_cast<const char*>(matrix.data), has_runs ? matrix.rows : 0,
                     matrix.columns * matrix.element_size, matrix.row_stride * matrix.element_size};
    next_ = std::min(next_, index);
  }

  /// The same for rows that may lie anywhere. The list must last until it is replaced.
  void set(Slot slot, std::span<const void* const> rows, std::int64_t row_bytes) {
    const auto index = static_cast<std::size_t>(slot);
    queue_[index] = {nullptr, std::ssize(rows), row_bytes, 0, rows.data()};
    next_ = std::min(next_, index);
  }

  /// The scalar FMAs between two calls of `advance`.
  std::int64_t period() const { return period_; }

  /// Shortens the period, for rows that each serve only this many queries and must keep up.
  void keep_pace_with(std::int64_t queries) {
    constexpr std::int64_t floats_per_advance = lines_per_advance * cache_line / sizeof(float);
    period_ = std::min(usual_period, floats_per_advance * 3 / 4 * queries);
  }

  /// Prefetches a few more cache lines: few enough that they do not fill the core's miss queue.
  /// Returns the scalar FMAs until it should be called again.
  std::int64_t advance() {
    while (!is_idle() && queue_[next_].count == 0) ++next_;
    if (is_idle()) return std::numeric_limits<std::int64_t>::max();
    Runs& runs = queue_[next_];
    if (runs.list != nullptr) {
      fetch_listed(runs);
    } else {
      fetch_across(runs);
    }
    return period_ - 1;
  }

 private:
  static constexpr std::int64_t lines_per_advance = 8;
  static constexpr std::int64_t usual_period = 6144;  // a tuning value

  struct Runs {
    const char* first;
    std::int64_t count;
    std::int64_t bytes;
    std::int64_t stride;
    RowAddresses list = nullptr;  ///< if the runs are not evenly spaced
    std::int64_t done = 0;  ///< the bytes of each of the first runs that `fetch_across` has taken
  };

  static void fetch_listed(Runs& runs) {
    for (std::int64_t asked = 0; asked < lines_per_advance * cache_line && runs.count > 0;
         asked += runs.bytes, --runs.count) {
      const auto* const run = static_cast<const char*>(*runs.list++);
      for (std::int64_t at = 0; at < runs.bytes; at += cache_line)
        __builtin_prefetch(run + at, 0, prefetch_to_l2);
    }
  }

  /// Takes one line from each of several runs. If they are far apart, as in a token-major tensor,
  /// each may miss the TLB, and their page walks then overlap.
  static void fetch_across(Runs& runs) {
    const std::int64_t count = std::min(runs.count, lines_per_advance);
    for (std::int64_t n = 0; n < count; ++n)
      __builtin_prefetch(runs.first + n * runs.stride + runs.done, 0, prefetch_to_l2);
    runs.done += cache_line;
    if (runs.done < runs.bytes) return;
    runs.done = 0;
    runs.count -= count;
    if (runs.count > 0) runs.first += count * runs.stride;
  }

  std::array<Runs, 4> queue_{};
  std::int64_t period_ = usual_period;
  std::size_t next_ = queue_.size();
};

}  // namespace heed::detail::cpu
