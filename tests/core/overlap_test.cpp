// The test for shared memory, against a list of every byte.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "heed/detail/core/checks/overlap.hpp"

namespace heed::test {
namespace {

using detail::Array;

std::vector<const char*> bytes_of(const Array& array) {
  std::vector<const char*> bytes;
  const auto* const n = array.extent;
  for (std::int64_t i = 0; i < n[0] * n[1] * n[2] * n[3]; ++i) {
    const auto* entry = static_cast<const char*>(
        array.at(i % n[0], i / n[0] % n[1], i / n[0] / n[1] % n[2], i / n[0] / n[1] / n[2]));
    for (int byte = 0; byte < array.element_size; ++byte) bytes.push_back(entry + byte);
  }
  std::ranges::sort(bytes);
  return bytes;
}

TEST(Overlap, IsExactForRandomStrides) {
  std::vector<char> memory(4096);
  std::mt19937 engine;
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(engine);
  };
  const auto random_array = [&] {
    Array array{.element_size = static_cast<std::uint8_t>(2 * draw(1, 2)), .rank = 4};
    array.data = &memory[static_cast<std::size_t>(array.element_size) *
                         static_cast<std::size_t>(draw(0, 40))];
    for (int axis = 0; axis < 4; ++axis) {
      array.extent[axis] = draw(0, 30) == 0 ? 0 : draw(1, 3);
      array.stride[axis] = draw(0, 50);
    }
    return array;
  };

  std::array<int, 2> outcomes{};
  for (int trial = 0; trial < 10'000; ++trial) {
    const Array a = random_array();
    const Array b = random_array();
    const auto of_a = bytes_of(a);
    const bool shared = std::ranges::any_of(
        bytes_of(b), [&](const char* byte) { return std::ranges::binary_search(of_a, byte); });
    ASSERT_EQ(may_overlap(a, b), shared) << "trial " << trial;
    ASSERT_EQ(may_overlap_itself(a), std::ranges::adjacent_find(of_a) != of_a.end())
        << "trial " << trial;
    ++outcomes[shared ? 1 : 0];
  }
  EXPECT_GT(std::ranges::min(outcomes), 1000);
}

}  // namespace
}  // namespace heed::test
