#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps the keys that lie fewer than `size` positions from the query, on either side (Beltagy et
/// al. 2020, "Longformer"). With CausalMask that is `size` keys, the query's own among them:
/// Hugging Face's `sliding_window = size`, and FlashAttention's `window_size = (size - 1, 0)`.
[[nodiscard]] inline auto SlidingWindow(std::int64_t size) {
  using namespace placeholders;
  if (size < 1) authoring::fail("SlidingWindow", {"size is ", size, ", expected at least 1"});
  const auto reach =
      static_cast<int>(std::min<std::int64_t>(size - 1, std::numeric_limits<int>::max()));
  return Mask(abs(q_pos - k_pos) <= reach);
}

}  // namespace heed
