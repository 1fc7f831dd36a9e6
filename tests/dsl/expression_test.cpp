// What expressions mean: their types, values, text and dependence, and the tiles that a mask keeps.

#include <gtest/gtest.h>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <vector>

#include "dsl/evaluation.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/dsl/tree/wrapping.hpp"
#include "heed/dsl/with_grad.hpp"

namespace heed::test {
namespace {

using namespace placeholders;
using detail::Coverage;
using detail::Dependence;

constexpr float nan = std::numeric_limits<float>::quiet_NaN();

TEST(Types, NumbersTakeTheAccumulationTypeAndIntegersAreSigned) {
  static_assert(std::same_as<decltype(value_at(score * 0.5, 0)), float>);
  static_assert(std::same_as<decltype(value_at<double>(score * 0.5F, 0)), double>);
  static_assert(std::same_as<decltype(value_at(cast<double>(q_pos) * 0.5, 0)), double>);
  static_assert(std::same_as<decltype(value_at(q_pos + short{1}, 0)), std::int32_t>);
  static_assert(std::same_as<decltype(value_at(q_pos + 1U, 0)), std::int64_t>);
  EXPECT_TRUE(value_at(q_pos - k_pos < std::size_t{4}, 0, 9));
  EXPECT_EQ(value_at(max(q_pos - k_pos, -std::size_t{4}), 0, 9), -4);
  EXPECT_EQ(value_at<double>(q_pos * 0.1, 1), 0.1);
  EXPECT_EQ(value_at(cast<double>(q_pos) * 0.1, 1), 0.1);
  EXPECT_EQ(value_at(3 * (q_pos < k_pos), 0, 1), 3);
}

TEST(Division, RoundsDownAndNeverTraps) {
  for (int a = -20; a <= 20; ++a) {
    for (int b = -7; b <= 7; ++b) {
      const int quotient = b == 0 ? 0 : static_cast<int>(std::floor(static_cast<double>(a) / b));
      const int remainder = b == 0 ? 0 : a - quotient * b;
      ASSERT_EQ(value_at(q_pos / k_pos, a, b), quotient);
      ASSERT_EQ(value_at(q_pos % k_pos, a, b), remainder);
      ASSERT_EQ(value_at(q_pos / std::int64_t{b}, a), quotient);
      ASSERT_EQ(value_at(q_pos % std::int64_t{b}, a), remainder);
    }
  }
  EXPECT_EQ(value_at(q_pos / k_pos, 2147483646, 2147483647), 0);
  EXPECT_EQ(value_at(q_pos % k_pos, -2147483648, -1), 0);
  EXPECT_EQ(value_at(score % 2, 0, 0, -0.5F), 1.5F);
}

TEST(Elementary, ConvertIntegersAndAgreeWithTheCLibrary) {
  static_assert(std::same_as<decltype(value_at(pow(q_pos, 2), 0)), float>);
  EXPECT_EQ(value_at(pow(q_pos - k_pos, 3), 1, 4), -27);
  EXPECT_EQ(value_at(pow(2, -q_pos), 3), 0.125);
  EXPECT_EQ(value_at(exp2(q_pos) + log2(k_pos), 5, 8), 35);
  EXPECT_EQ(value_at<double>(log1p(score), 0, 0, 1e-20), 1e-20);
  EXPECT_EQ(value_at<double>(erf(score), 0, 0, 0.3), std::erf(0.3));
  EXPECT_DOUBLE_EQ(value_at<double>(softplus(score), 0, 0, 0.3), std::log(1 + std::exp(0.3)));
  EXPECT_EQ(value_at<double>(softplus(score), 0, 0, 1e4), 1e4);
  EXPECT_DOUBLE_EQ(value_at<double>(softplus(score), 0, 0, -100), std::exp(-100));
}

TEST(Bitwise, TakesANumberOnEitherSide) {
  EXPECT_EQ(value_at((q_pos & 12) + (1 | k_pos), 10, 4), 13);
  EXPECT_EQ(value_at(q_pos ^ ~k_pos, 6, 3), -6);
  EXPECT_EQ(value_at(std::int64_t{1} << q_pos, 40), 1'099'511'627'776);
}

TEST(Bitwise, ShiftsByAnyCount) {
  for (const int x : {-37, -1, 0, 5}) {
    for (int count = -70; count <= 70; ++count) {
      const double power = std::pow(2, count < 0 ? 99 : count);
      ASSERT_EQ(value_at(q_pos >> k_pos, x, count), std::floor(x / power));
      ASSERT_EQ(value_at(q_pos >> std::int64_t{count}, x), std::floor(x / power));
      if (count > 25) continue;
      ASSERT_EQ(value_at(q_pos << k_pos, x, count), count < 0 ? 0 : x * power);
    }
  }
}

TEST(Bitwise, RefusesAShiftThatMayOverflow) {
  const auto check = [](std::int64_t last_query, std::int64_t last_key) {
    detail::refuse_wrapping("Mask", lowered(q_pos << k_pos),
                            region_of({0, last_query + 1}, {0, last_key + 1}).box<float>());
  };
  EXPECT_NO_THROW(check(1, 30));
  EXPECT_NO_THROW(check(0, 1000));
  EXPECT_THROW(check(2, 30), Error);
  EXPECT_THROW(check(1, 1000), Error);
}

TEST(Bitwise, MasksOfBlocksSkipTiles) {
  const auto expect_blocks_of_64 = [](const auto& mask) {
    const auto coverage_in = [&](detail::Range keys) {
      return detail::coverage_of<float>(lowered(mask), region_of({520, 570}, keys));
    };
    EXPECT_EQ(coverage_in({0, 512}), Coverage::empty) << to_string(mask);
    EXPECT_EQ(coverage_in({500, 520}), Coverage::partial) << to_string(mask);
    EXPECT_EQ(coverage_in({512, 576}), Coverage::full) << to_string(mask);
    EXPECT_EQ(coverage_in({576, 9000}), Coverage::empty) << to_string(mask);
  };
  expect_blocks_of_64((q_pos >> 6) == (k_pos >> 6));
  expect_blocks_of_64((q_pos & ~63) == (k_pos & ~63));
  expect_blocks_of_64((q_pos ^ k_pos) < 64);
}

TEST(Cast, TruncatesSaturatesAndRounds) {
  EXPECT_EQ(value_at(cast<int>(score), 0, 0, -2.7F), -2);
  EXPECT_EQ(value_at(cast<int>(score), 0, 0, 3e9F), 2147483647);
  EXPECT_EQ(value_at(cast<int>(score), 0, 0, nan), 0);
  EXPECT_EQ(value_at(cast<bfloat16>(q_pos), 257), 256.F);
  EXPECT_EQ(value_at<double>(cast<float>(score), 0, 0, 0.1), double{0.1F});
  for (const std::int64_t x :
       {std::int64_t{-1}, (std::int64_t{1} << 53) + 3, detail::lowest<std::int64_t>}) {
    EXPECT_EQ(value_at(cast<double>(q_pos + x), 0), static_cast<double>(x));
  }
}

TEST(Extrema, PassOnNaNWhereWhereDoesNot) {
  EXPECT_TRUE(std::isnan(value_at(max(0, score), 0, 0, nan)));
  EXPECT_TRUE(std::isnan(value_at(min(score, 0), 0, 0, nan)));
  EXPECT_TRUE(std::isnan(value_at(clamp(score, 0, 1), 0, 0, nan)));
  EXPECT_EQ(value_at(where(q_pos == 0, 1, score), 0, 0, nan), 1.F);
}

TEST(Lookup, ClampsItsIndices) {
  const Kokkos::View<std::int8_t**, Kokkos::HostSpace> table("table", 2, 2);
  table(0, 1) = -5;
  table(1, 0) = 7;
  EXPECT_EQ(value_at(lookup(table, q_pos, k_pos), -3, 99), -5);
  EXPECT_EQ(value_at(lookup(table, q_pos + (std::int64_t{1} << 40), 0), 0), 7);
  EXPECT_EQ(value_at(lookup(Kokkos::View<float*, Kokkos::HostSpace>(), q_pos), 3), 0.F);
}

TEST(Lookup, ReadsOneNumberWhenItIsEvaluated) {
  const Kokkos::View<float, Kokkos::HostSpace> scale("scale");
  const Kokkos::View<int**, Kokkos::HostSpace> table("table", 2, 3);
  const auto product = lookup(scale) * lookup(table, 1, std::size_t{2});
  scale() = 1.5;
  table(1, 2) = 4;
  EXPECT_EQ(value_at(product, 0), 6);
  EXPECT_EQ(to_string(product), "lookup(scale) * lookup(table, 1, 2)");
  // A View of rank 0 has a size of 1 even if it was never allocated.
  EXPECT_EQ(value_at(lookup(decltype(scale)()), 0), 0);
  EXPECT_THROW((void)with_grad(scale, decltype(scale)()), Error);
}

struct Halve {
  static constexpr const char* name = "halve";
  template <class T>
  KOKKOS_FUNCTION static T value(T x) {
    return x / 2;
  }
  template <class T>
  static Interval<T> bounds(Interval<T> x) {
    return {x.lo / 2, x.hi / 2};
  }
};

struct SharesBit {
  using Argument = int;
  int bits;
  KOKKOS_FUNCTION bool value(int a, int b) const { return (a & b & bits) != 0; }
};

TEST(Call, AppliesAUsersFunction) {
  EXPECT_EQ(value_at(call(Halve{}, q_pos), 3), 1.5F);
  EXPECT_TRUE(value_at(call(SharesBit{1}, q_pos, k_pos), 16777217, 3));
  const auto region = region_of({0, 8}, {8, 16});
  EXPECT_EQ(detail::coverage_of<float>(lowered(call(Halve{}, k_pos) > 3), region), Coverage::full);
  EXPECT_EQ(detail::coverage_of<float>(lowered(call(SharesBit{0}, q_pos, k_pos)), region),
            Coverage::partial);
}

TEST(Text, ReadsAsTheSource) {
  const Kokkos::View<float**, Kokkos::HostSpace> table("biases", 1, 1);
  EXPECT_EQ(to_string(30.F * tanh(score / 30)), "30.0 * tanh(score / 30.0)");
  EXPECT_EQ(to_string(k_pos <= q_pos && (q_pos - k_pos < 512 || !(k_index >= 4))),
            "k_pos <= q_pos && (q_pos - k_pos < 512 || !(k_index >= 4))");
  EXPECT_EQ(to_string(lookup(table, kv_head, clamp(k_pos - q_pos, -64, 64) + 64)),
            "lookup(biases, kv_head, clamp(k_pos - q_pos, -64, 64) + 64)");
  EXPECT_EQ(to_string(batch - (head - -(-q_index)) % 2 - (head + 1)),
            "batch - (head - -(-q_index)) % 2 - (head + 1)");
  EXPECT_EQ(to_string(where(q_pos != 0, cast<int>(score), call(Halve{}, 0.25 * k_pos))),
            "where(q_pos != 0, cast<int>(score), halve(0.25 * k_pos))");
  EXPECT_EQ(to_string(((q_pos + 1) >> 6 & -head) == (k_pos ^ 1) * 2),
            "(((q_pos + 1) >> 6) & -head) == (k_pos ^ 1) * 2");
}

template <class Tree>
constexpr Dependence dependence(const Expression<Tree>&) {
  return detail::dependence_of<Tree>();
}

TEST(Dependence, FindsFunctionsOfDistance) {
  EXPECT_EQ(dependence(head * 2.5 + batch), Dependence::nothing);
  EXPECT_EQ(dependence(q_pos / 8 + head), Dependence::query);
  EXPECT_EQ(dependence(k_pos - k_index), Dependence::key);
  EXPECT_EQ(dependence(log(1 + abs(q_pos - k_pos)) * head), Dependence::distance);
  EXPECT_EQ(dependence(k_pos + 5L > q_index), Dependence::distance);
  EXPECT_EQ(dependence(max(q_pos, k_pos) - min(q_pos, k_pos)), Dependence::distance);
  EXPECT_EQ(dependence(-q_pos + where(head > 0, k_pos, k_pos + 1)), Dependence::distance);
  EXPECT_EQ(dependence(q_pos + k_pos), Dependence::pair);
  EXPECT_EQ(dependence(max(q_pos, 3) - k_pos), Dependence::pair);
  EXPECT_EQ(dependence(q_pos / 2 - k_pos / 2), Dependence::pair);
  EXPECT_EQ(dependence(cast<bool>(q_pos) - k_pos), Dependence::pair);
  EXPECT_EQ(dependence(cast<float>(q_pos) - k_pos), Dependence::pair);
  EXPECT_EQ(dependence(score + (q_pos - k_pos)), Dependence::pair);
}

TEST(Schedule, VisitsOnlyKeptTilesAndBisectsTheRest) {
  const auto mask = lowered(k_pos <= q_pos && (q_pos - k_pos < 300 || k_pos < 4));
  int questions = 0;
  std::vector<std::pair<std::int64_t, Coverage>> tiles;
  const auto coverage_in = [&](detail::Range keys) {
    ++questions;
    return detail::coverage_of<float>(mask, region_of({500'000, 500'050}, keys));
  };
  detail::KeptTiles walk({0, 1'000'000}, 100);
  while (const auto tile = walk.next(coverage_in))
    tiles.emplace_back(tile.keys.begin, tile.coverage);
  const decltype(tiles) expected{{500'000, Coverage::partial},
                                 {499'900, Coverage::full},
                                 {499'800, Coverage::full},
                                 {499'700, Coverage::partial},
                                 {0, Coverage::partial}};
  EXPECT_EQ(tiles, expected);
  EXPECT_LT(questions, 100);  // of 10,000 tiles
}

}  // namespace
}  // namespace heed::test
