// relative_position_attention, alibi_attention and alibi_slopes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <heed/heed.hpp>
#include <type_traits>
#include <vector>

#include "backend/make_subject.hpp"
#include "backend/variants.hpp"

namespace heed::test {
namespace {

using testing::ElementsAre;

TEST(RelativePositionAttention, AddsTheEntryAtKeyMinusQuery) {
  const auto scores = tabulate<float>([](Index, Index) { return 10; }, 3, 3);
  const auto out = relative_position_attention(scores, vector_of({-2.f, 0.5f, 3.f}), 1);
  Kokkos::fence();
  EXPECT_TRUE(same_bits(array_of(out), {{3, 3, 1, 1}, {10.5, 13, 13, 8, 10.5, 13, 8, 8, 10.5}}));
}

template <class T>
void expect_one_rounded_addition() {
  constexpr Format format = format_of<T>;
  Random random(format.name);
  for (const Index tokens : {0, 1, 7, 33, 130, 517})
    for (const int max_dist : {0, 1, 16, 600}) {
      const Array scores = random.array({tokens, tokens, 1, 1}, format, 100);
      const Array table = random.array({2 * max_dist + 1, 1, 1, 1}, format);
      Array expected = scores;
      for (Index i = 0; i < tokens; ++i)
        for (Index j = 0; j < tokens; ++j) {
          const Index entry = std::clamp<Index>(j - i, -max_dist, max_dist) + max_dist;
          expected(i, j, 0) = format.round(scores(i, j, 0) + table(entry, 0, 0));
        }

      const Strided<T, 2> input(scores, random.pick<Layout>({{}, {.order = {0, 1, 2, 3}}}));
      const Strided<T, 1> bias(table, {.step = random.between(1, 2)});
      const auto out = relative_position_attention(input.view(), bias.view(), max_dist);
      Kokkos::fence();
      static_assert(std::is_same_v<typename decltype(out)::value_type, T>);
      EXPECT_TRUE(same_bits(array_of(out), expected)) << format.name << ", max_dist " << max_dist;
      EXPECT_TRUE(same_bits(input.read(), scores));
      EXPECT_TRUE(same_bits(bias.read(), table));
    }
}

TEST(RelativePositionAttention, RoundsOnceAndLeavesItsInputs) {
  expect_one_rounded_addition<float>();
  expect_one_rounded_addition<double>();
  expect_one_rounded_addition<bfloat16>();
}

TEST(RelativePositionAttention, PassesSpecialNumbersThrough) {
  const double least = float_format.ulp(0);
  const Array scores({2, 2, 1, 1}, {-infinity, infinity, -0.0, least});
  const Strided<float, 2> input(scores);
  const Strided<float, 1> bias(Array({1, 1, 1, 1}, -0.0));
  const auto out = relative_position_attention(input.view(), bias.view(), 0);
  Kokkos::fence();
  EXPECT_TRUE(same_bits(array_of(out), scores));
}

template <class T>
void expect_causal_alibi() {
  const Form form = form_of<variants::CausalAlibi, T>();
  Random random(form.element.name);
  for (const Shape& shape : {Shape{2, 4, 4, 130, 130, 16, 16}, Shape{1, 4, 2, 3, 70, 8, 5},
                             Shape{1, 2, 2, 0, 0, 8, 8}}) {
    const Trial trial = make_trial(form, shape, random);
    const auto q = tensor_of<T>(trial.q);
    const auto k = tensor_of<T>(trial.k);
    const auto v = tensor_of<T>(trial.v);
    const Tensor<T, Memory> out = alibi_attention(q, k, v, variants::slopes(trial));
    Kokkos::fence();
    EXPECT_TRUE(is_accurate(form, trial, array_of(out)));
    EXPECT_TRUE(same_bits(array_of(q), trial.q));
    EXPECT_TRUE(same_bits(array_of(k), trial.k));
    EXPECT_TRUE(same_bits(array_of(v), trial.v));
  }
}

TEST(AlibiAttention, IsCausalAndLeavesItsInputs) {
  expect_causal_alibi<float>();
  expect_causal_alibi<float16>();
}

std::vector<double> slope_exponents(int heads) {
  const auto slopes =
      Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), alibi_slopes<double>(heads));
  std::vector<double> exponents(slopes.size());
  std::transform(slopes.data(), slopes.data() + slopes.size(), exponents.begin(),
                 [](double slope) { return std::log2(slope); });
  return exponents;
}

TEST(AlibiSlopes, AreGeometricForAPowerOfTwo) {
  EXPECT_THAT(slope_exponents(0), ElementsAre());
  EXPECT_THAT(slope_exponents(1), ElementsAre(-8));
  EXPECT_THAT(slope_exponents(8), ElementsAre(-1, -2, -3, -4, -5, -6, -7, -8));
}

TEST(AlibiSlopes, InterleaveForOtherHeadCounts) {
  EXPECT_THAT(slope_exponents(3), ElementsAre(-4, -8, -2));
  EXPECT_THAT(slope_exponents(12),
              testing::Pointwise(testing::DoubleNear(1e-15),
                                 {-1., -2., -3., -4., -5., -6., -7., -8., -.5, -1.5, -2.5, -3.5}));
}

TEST(AlibiSlopes, AreFloatByDefault) {
  const auto slopes = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), alibi_slopes(3));
  static_assert(std::is_same_v<decltype(slopes)::value_type, float>);
  EXPECT_TRUE(same_bits(array_of(slopes), {{3, 1, 1, 1}, {0x1p-4, 0x1p-8, 0x1p-2}}));
}

}  // namespace
}  // namespace heed::test
