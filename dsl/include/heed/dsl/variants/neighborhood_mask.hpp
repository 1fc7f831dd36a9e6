#pragma once

#include <concepts>
#include <cstdint>

#include "heed/dsl/language.hpp"
#include "heed/detail/dsl/ops/confine.hpp"

namespace heed {

/// Keeps a square of side `kernel` around the query, on a row-major grid (Hassani et al. 2023,
/// "Neighborhood Attention Transformer"). At a border the square slides inward, so every query has
/// as many keys. One of even side reaches further up and to the left, as in NATTEN.
[[nodiscard]] auto NeighborhoodMask(std::integral auto height, std::integral auto width,
                                    std::integral auto kernel) {
  using namespace placeholders;
  const char* const stage = "NeighborhoodMask";
  const int rows = detail::checked_count(stage, "height", height, 1);
  const int columns = detail::checked_count(stage, "width", width, 1);
  const int side = detail::checked_count(stage, "kernel", kernel, 1);
  if (side > rows || side > columns) {
    detail::fail(stage, {"kernel is ", side, ", expected at most the height ", rows,
                         " and the width ", columns});
  }
  const auto near = [side](const auto& query, const auto& key, int extent) {
    const auto first = clamp(query - side / 2, 0, extent - side);
    return first <= key && key < first + side;
  };
  const detail::Confine on_grid{stage, "height * width", std::int64_t{rows} * columns};
  return Mask(
      detail::operation<bool, bool>(on_grid, near(q_pos / columns, k_pos / columns, rows) &&
                                                 near(q_pos % columns, k_pos % columns, columns)));
}

}  // namespace heed
