#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <heed/heed.hpp>

#include "backend/refusal.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"
#include "support/tensors.hpp"

namespace heed::test {

using testing::AllOf;
using testing::HasSubstr;

template <class T = float>
auto random_view(Random& random, auto... extents) {
  return tabulate<T>([&](auto...) { return random.real(); }, extents...);
}

template <class T = float>
auto constant(double value, auto... extents) {
  return tabulate<T>([=](auto...) { return value; }, extents...);
}

inline auto is_near(const Array& expected, double tolerance) {
  return testing::Pointwise(testing::DoubleNear(tolerance),
                            std::vector(expected.values().begin(), expected.values().end()));
}

inline std::vector<double> entries_of(const auto& view) {
  const Array array = array_of(view);
  return {array.values().begin(), array.values().end()};
}

}  // namespace heed::test
