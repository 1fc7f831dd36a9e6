#pragma once

#include <cstddef>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed::builtin_impl {

using namespace authoring;

/// The index into a table of `length` entries for the distances from -max_dist to +max_dist, key
/// minus query.
inline auto clipped_distance(const char* stage, std::size_t length, std::int64_t max_dist) {
  using namespace placeholders;
  if (max_dist < 0 || max_dist >= (1 << 30)) {
    fail(stage, {"max_dist is ", max_dist, ", expected 0 to 2^30 - 1"});
  }
  if (length != static_cast<std::size_t>(2 * max_dist + 1)) {
    fail(stage, {"table has length ", length, ", expected 2 * max_dist + 1 = ", 2 * max_dist + 1,
                 " for max_dist ", max_dist});
  }
  const auto reach = static_cast<int>(max_dist);
  return clamp(k_pos - q_pos, -reach, reach) + reach;
}

}  // namespace heed::builtin_impl
