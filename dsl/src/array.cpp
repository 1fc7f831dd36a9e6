#include "heed/detail/dsl/support/array.hpp"

#include <algorithm>

#include "heed/dsl/error.hpp"

namespace heed::detail {

std::string shape_text(const Array& array) {
  std::string words;
  for (int axis = 4 - array.rank; axis < 4; ++axis) {
    words += (words.empty() ? "" : ", ") + std::to_string(array.extent[axis]);
  }
  return "(" + words + ")";
}

void expect_shape(const char* stage, const char* name, const Array& array,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why) {
  if (std::ranges::equal(array.extent, extents)) return;
  Array expected{.rank = static_cast<std::uint8_t>(rank)};
  std::ranges::copy(extents, expected.extent);
  fail(stage,
       {name, " has shape ", shape_text(array), ", expected ", shape_text(expected), ": ", why});
}

}  // namespace heed::detail
