#pragma once

// Views that hold one value, by which a test sees what was written.

#include "support/tensors.hpp"

namespace heed::test {

inline constexpr double untouched = 7;

template <class T = float>
auto filled(auto... extents) {
  return tabulate<T>([](auto...) { return untouched; }, Index{extents}...);
}

}  // namespace heed::test
