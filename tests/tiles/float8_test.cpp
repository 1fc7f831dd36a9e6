// fp8 against its definition: alone, and in the conversions of every target.

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/src/simd/row_ops.hpp"
#include "tiles/targets.hpp"

namespace heed::test {
namespace {

constexpr int sign_bit = 0x80;
constexpr int largest_bits = 0x7e;

double meaning_of(Index bits) {
  const auto exponent = static_cast<int>(bits / 8 % 16);
  const auto fraction = static_cast<double>(bits % 8) / 8;
  if (bits % sign_bit > largest_bits) return std::numeric_limits<double>::quiet_NaN();
  const double size =
      exponent == 0 ? std::ldexp(fraction, -6) : std::ldexp(1 + fraction, exponent - 7);
  return bits < sign_bit ? size : -size;
}

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

int bits_of(float x) { return std::bit_cast<std::uint8_t>(float8_e4m3(x)); }

TEST(Float8, WidensExactly) {
  for (int bits = 0; bits < 256; ++bits) {
    const auto x = static_cast<double>(std::bit_cast<float8_e4m3>(static_cast<std::uint8_t>(bits)));
    EXPECT_TRUE(same(x, meaning_of(bits))) << bits;
    EXPECT_EQ(std::signbit(x), bits >= sign_bit);
  }
}

TEST(Float8, RoundsToNearestEvenAndSaturates) {
  const auto expect_bits = [](float x, int bits) {
    EXPECT_EQ(bits_of(x), bits) << x;
    EXPECT_EQ(bits_of(-x), bits + sign_bit) << x;
  };
  for (int bits = 0; bits < largest_bits; ++bits) {
    const auto tie = static_cast<float>(std::midpoint(meaning_of(bits), meaning_of(bits + 1)));
    expect_bits(static_cast<float>(meaning_of(bits)), bits);
    expect_bits(std::nextafter(tie, 0.F), bits);
    expect_bits(tie, bits + bits % 2);
    expect_bits(std::nextafter(tie, 448.F), bits + 1);
  }
  using Limits = std::numeric_limits<float>;
  for (const float x : {448.F, 465.F, 480.F, Limits::max(), Limits::infinity()})
    expect_bits(x, largest_bits);
  expect_bits(Limits::denorm_min(), 0);
  expect_bits(Limits::quiet_NaN(), largest_bits + 1);
}

std::array<std::uint8_t, 256> every_pattern() {
  std::array<std::uint8_t, 256> patterns{};
  std::iota(patterns.begin(), patterns.end(), 0);
  return patterns;
}

constexpr auto fp8 = detail::element_of<float8_e4m3>;

TEST(Float8, IsLoadedOnEveryTarget) {
  auto patterns = every_pattern();
  for_each_target<float>([&](const TileOps<float>& ops) {
    const Buffer<float> wide(1, 256);
    ops.load({patterns.data(), fp8, 1, 1, 256, 256, 1}, wide.rows());
    for (Index n = 0; n < 256; ++n) EXPECT_TRUE(same(wide.data[n], meaning_of(n))) << n;
  });
}

TEST(Float8, IsWidenedToFloat16OnEveryTarget) {
  const auto patterns = every_pattern();
  for_each_target<float>([&](const TileOps<float>& ops) {
    const auto widen = detail::cpu::row_ops<float>().widen_fp8;
    const Index dim = 5 * ops.lanes;  // a vector of bytes, and a remainder
    for (Index first = 0; widen != nullptr && first + dim <= 256; ++first) {
      const void* const rows[] = {patterns.data() + first, patterns.data()};
      std::vector<float16> halves(static_cast<std::size_t>(2 * dim));
      const Rows<float16> to{halves.data(), dim};
      widen({rows, 2, fp8}, dim, to, {});
      for (Index f = 0; f < dim; ++f) {
        ASSERT_TRUE(same(256 * static_cast<double>(to[0][f]), meaning_of(first + f))) << first + f;
        ASSERT_EQ(256 * static_cast<double>(to[1][f]), meaning_of(f));
      }
    }
  });
}

}  // namespace
}  // namespace heed::test
