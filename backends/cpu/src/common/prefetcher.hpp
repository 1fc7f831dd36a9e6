#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/src/common/matrix.hpp"

namespace heed::detail::cpu {

/// Matrices that will soon be needed. The products take a step on them now and then, so that they
/// arrive in the cache while the FMA units work, and not while they wait.
class Prefetcher {
 public:
  /// In the order in which they are fetched.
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

  /// Asks for a few cache lines: few enough that the requests do not fill the core's miss queue.
  void advance() {
    for (std::int64_t asked = 0; asked < bytes_per_advance && !is_idle();) {
      Runs& runs = queue_[next_];
      if (runs.count == 0) {
        ++next_;
        continue;
      }
      for (std::int64_t at = 0; at < runs.bytes; at += cache_line)
        __builtin_prefetch(runs.first + at, 0, 2);
      asked += runs.bytes;
      if (--runs.count > 0) runs.first += runs.stride;
    }
  }

 private:
  static constexpr std::int64_t bytes_per_advance = 8 * cache_line;

  struct Runs {
    const char* first;
    std::int64_t count;
    std::int64_t bytes;
    std::int64_t stride;
  };

  std::array<Runs, 4> queue_{};
  std::size_t next_ = queue_.size();
};

}  // namespace heed::detail::cpu
