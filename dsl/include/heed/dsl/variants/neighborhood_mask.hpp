#pragma once

#include <concepts>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps a square of side `kernel` around the query, on a row-major grid (Hassani et al. 2023,
/// "Neighborhood Attention Transformer"). At a border the square slides inward, so every query has
/// as many keys. One of even side reaches further up and to the left, as in NATTEN.
[[nodiscard]] auto NeighborhoodMask(std::integral auto height, std::integral auto width,
                                    std::integral auto kernel) {
  using namespace placeholders;
  const char* const stage = "NeighborhoodMask";
  const int rows = authoring::checked_count(stage, "height", height, 1);
  const int columns = authoring::checked_count(stage, "width", width, 1);
  const int side = authoring::checked_count(stage, "kernel", kernel, 1);
  if (side > rows || side > columns) {
    authoring::fail(stage, {"kernel is ", side, ", expected at most the height ", rows,
                            " and the width ", columns});
  }
  const auto near = [side](const auto& query, const auto& key, int extent) {
    const auto first = clamp(query - side / 2, 0, extent - side);
    return first <= key && key < first + side;
  };
  return Mask(authoring::for_positions_below(stage, "height * width", std::int64_t{rows} * columns,
                                             near(q_pos / columns, k_pos / columns, rows) &&
                                                 near(q_pos % columns, k_pos % columns, columns)));
}

}  // namespace heed
