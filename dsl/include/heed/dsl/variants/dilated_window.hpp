#pragma once

#include <concepts>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps every `dilation`-th key of those that lie fewer than `size` positions from the query
/// (Beltagy et al. 2020, "Longformer"). `size` is a distance, and not a number of kept keys.
[[nodiscard]] auto DilatedWindow(std::integral auto size, std::integral auto dilation) {
  using namespace placeholders;
  const int reach = authoring::checked_count("DilatedWindow", "size", size, 1);
  const int step = authoring::checked_count("DilatedWindow", "dilation", dilation, 1);
  return Mask(abs(q_pos - k_pos) < reach && (q_pos - k_pos) % step == 0);
}

}  // namespace heed
