#pragma once

// A half-open range of rows, heads or sequences.

#include <cstdint>

#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

/// [begin, end)
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  HEED_DETAIL_FUNCTION std::int64_t size() const { return end - begin; }
  HEED_DETAIL_FUNCTION bool empty() const { return end <= begin; }
  HEED_DETAIL_FUNCTION bool contains(std::int64_t i) const { return begin <= i && i < end; }
  bool operator==(const Range&) const = default;

  /// The part within `other`, which may be empty but is not reversed.
  HEED_DETAIL_FUNCTION Range within(Range other) const {
    const std::int64_t first = clamped(begin, other.begin, other.end);
    return {first, clamped(end, first, other.end)};
  }
};

}  // namespace heed::detail
