// The elementary functions against the C library in double, and the 16-bit types against their
// definition.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "heed/dsl/float16.hpp"
#include "heed/dsl/math.hpp"

namespace heed::test {
namespace {

using Limits = std::numeric_limits<float>;

double ulps_between(float found, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (found == rounded || (std::isnan(found) && std::isnan(exact))) return 0;
  if (!std::isfinite(found) || !std::isfinite(rounded)) return Limits::infinity();
  return std::abs(found - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

/// Tries two million floats, spread over all bit patterns, and the special ones.
void expect_within(double ulps, float (*function)(float), double (*exact)(double),
                   float least = -Limits::infinity(), float most = Limits::infinity()) {
  const auto check = [&](float x) {
    return x < least || x > most || ulps_between(function(x), exact(x)) <= ulps;
  };
  for (std::uint64_t bits = 0; bits < (1ULL << 32); bits += 2039) {
    const auto x = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    ASSERT_TRUE(check(x)) << "at " << x << ": " << function(x) << " for " << exact(x);
  }
  for (const float x : {0.F, 1.F, Limits::denorm_min(), Limits::max(), Limits::infinity()}) {
    EXPECT_TRUE(check(x) && check(-x)) << "at " << x;
  }
}

TEST(Math, MeetsItsStatedErrors) {
  expect_within(2, math::exp, std::exp);
  expect_within(1, math::log, std::log);
  expect_within(2, math::exp2, std::exp2);
  expect_within(1, math::log2, std::log2);
  expect_within(1, math::log1p, std::log1p);
  expect_within(2, math::erf, std::erf);
  expect_within(3, math::softplus, [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); });
  expect_within(3, math::tanh, std::tanh);
  expect_within(3, math::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -87);
  expect_within(1, math::sqrt, std::sqrt);
  expect_within(0, math::floor, std::floor);
  expect_within(1, math::sin, std::sin, -0x1p50F, 0x1p50F);
  expect_within(1, math::cos, std::cos, -0x1p50F, 0x1p50F);
}

TEST(Math, TakesExactRootsOfSquares) {
  for (int n = 0; n <= 4096; ++n) ASSERT_EQ(math::sqrt(static_cast<float>(n * n)), n);
}

TEST(Math, IsExactAtPowers) {
  for (int n = -149; n <= 127; ++n) {
    const float power = std::ldexp(1.F, n);
    ASSERT_EQ(math::exp2(static_cast<float>(n)), power);
    ASSERT_EQ(math::log2(power), n);
    ASSERT_EQ(math::pow(2.F, static_cast<float>(n)), power);
  }
  for (int n = -255; n <= 255; ++n) ASSERT_EQ(math::pow(static_cast<float>(n), 3.F), n * n * n);
}

TEST(Math, RaisesToPowersAsCDoes) {
  const auto check = [](float base, float exponent) {
    const float found = math::pow(base, exponent);
    const double exact = std::pow(double{base}, double{exponent});
    return ulps_between(found, exact) <= 1 &&
           (std::isnan(exact) || std::signbit(found) == std::signbit(exact));
  };
  std::vector<float> edges{Limits::quiet_NaN()};
  for (const float x : {0.F, Limits::denorm_min(), 0.5F, 1.F, 1.5F, 2.F, 3.F, 0x1p24F - 1, 0x1p24F,
                        Limits::max(), Limits::infinity()}) {
    edges.insert(edges.end(), {x, -x});
  }
  for (const float base : edges) {
    for (const float exponent : edges)
      EXPECT_TRUE(check(base, exponent)) << base << ", " << exponent;
  }
  // Results of every size, from bases of every size and from those near 1.
  std::mt19937 engine;
  std::uniform_real_distribution<float> powers(-155, 135);
  for (int trial = 0; trial < 300'000; ++trial) {
    const float base = trial % 3 == 0 ? 1 + powers(engine) * 0x1p-16F
                                      : std::bit_cast<float>(static_cast<std::uint32_t>(engine()));
    const float any = powers(engine) / std::log2(std::abs(base));
    const float exponent = trial % 2 == 0 ? any : std::round(any);
    ASSERT_TRUE(check(base, exponent)) << base << ", " << exponent;
  }
}

TEST(Math, KeepsWavesOfHugeArgumentsInRange) {
  // NOLINTNEXTLINE(bugprone-float-loop-counter): the number of rounds does not matter
  for (float x = 0x1p50F; std::isfinite(x); x *= 1.001F) {
    ASSERT_LE(std::abs(math::sin(x)), 1);
    ASSERT_LE(std::abs(math::cos(x)), 1);
  }
  EXPECT_TRUE(std::isnan(math::sin(Limits::infinity())));
}

template <class Half>
void expect_format(int fraction_bits) {
  static_assert(sizeof(Half) == 2);
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const auto meaning = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  const auto encode = [](float x) { return std::bit_cast<std::uint16_t>(Half(x)); };
  const auto decode = [](int bits) {
    return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
  };

  for (int bits = 0; bits < infinity; ++bits) {
    ASSERT_EQ(decode(bits), meaning(bits));
    ASSERT_EQ(decode(bits | 0x8000), -meaning(bits));
    ASSERT_EQ(encode(-decode(bits)), bits | 0x8000);
    const auto tie = static_cast<float>((meaning(bits) + meaning(bits + 1)) / 2);
    ASSERT_EQ(encode(tie), bits + bits % 2);
    ASSERT_EQ(encode(std::nextafter(tie, 0.F)), bits);
    ASSERT_EQ(encode(std::nextafter(tie, Limits::infinity())), bits + 1);
  }
  EXPECT_EQ(decode(infinity), Limits::infinity());
  EXPECT_EQ(encode(Limits::infinity()), infinity);
  EXPECT_TRUE(std::isnan(decode(infinity + 1)));
  for (const std::uint32_t nan : {0x7f800001U, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(decode(encode(std::bit_cast<float>(nan)))));
  }
}

TEST(Float16, ConvertsEveryValueAndRoundsToEven) { expect_format<float16>(10); }
TEST(Bfloat16, ConvertsEveryValueAndRoundsToEven) { expect_format<bfloat16>(7); }

}  // namespace
}  // namespace heed::test
