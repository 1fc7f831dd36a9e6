#pragma once

// The part of a table that a call can read, so that its workspace follows the call and not the
// table.

#include <array>
#include <concepts>
#include <cstdint>

#include "heed/dsl/prepare.hpp"

namespace heed::detail {

/// Bounds on an index over all the pairs of a call, once it is clamped to `extent`. It is not empty
/// unless that is 0.
template <class Space, class Real, class Index>
Range range_of_index(const Problem& problem, const Index& index, std::int64_t extent) {
  constexpr bool readable = is_host_space<Space>;
  if (extent == 0 || (!readable && problem.varies_by_item())) return {0, extent};
  const Index seen = as_seen_from_host<readable>(index, Contents::anything);
  std::int64_t first = extent - 1;
  std::int64_t last = 0;
  for_each_region(problem, readable, [&](const Region& pairs) {
    const auto bounds = bounds_of(seen, pairs.box<Real>());
    first = clamped<std::int64_t>(bounds.lo, 0, first);
    last = clamped<std::int64_t>(bounds.hi, last, extent - 1);
  });
  return {lesser(first, last), last + 1};
}

/// A range on each of an Array's axes.
using Window = std::array<Range, 4>;

inline Window whole_of(const std::int64_t (&extent)[4]) {
  return {{{0, extent[0]}, {0, extent[1]}, {0, extent[2]}, {0, extent[3]}}};
}

inline Array slice(Array array, const Window& window) {
  array.data = array.at(window[0].begin, window[1].begin, window[2].begin, window[3].begin);
  for (std::size_t axis = 0; axis < 4; ++axis) array.extent[axis] = window[axis].size();
  return array;
}

/// Some rows of a table of vectors.
inline Window rows_in(const Array& table, Range rows) {
  Window window = whole_of(table.extent);
  window[2] = rows;
  return window;
}

}  // namespace heed::detail
