#pragma once

// Checks one argument against its parameter, and converts it.

#include <string>

#include "heed/detail/kernel/binding.hpp"

namespace heed::detail::exported {

inline bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

/// "a, b or c", of `text(item)` for each item.
template <class Items, class Text>
std::string one_of(const Items& items, const Text& text) {
  std::string all;
  std::size_t left = std::size(items);
  for (const auto& item : items) all += text(item) + (--left > 1 ? ", " : left == 1 ? " or " : "");
  return all;
}

/// Throws Error unless the value suits the parameter. `q` is null for q itself.
BoundArgument bind_value(const char* kernel, const heed_parameter& parameter,
                         const heed_value& value, const DLTensor* q);

}  // namespace heed::detail::exported
