// What the laws cannot say of dropout, merge, the tables' helpers, and operands that run alone.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <heed/heed.hpp>
#include <utility>

#include "support/launches.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

#if defined(HEED_TEST_EMULATOR)
#include "emulator/narrowed.hpp"
#endif

namespace heed::test {
namespace {

template <class T = float>
Array result_of(const auto& pipeline, const Extents& extents) {
  const auto out = tensor_of<T>(Array(extents, not_a_number));
  run(pipeline, out);
  Kokkos::fence();
  return array_of(out);
}

void expect_near(const Array& found, const Array& expected, double tolerance) {
  ASSERT_EQ(found.extents(), expected.extents());
  for (std::size_t n = 0; n < found.values().size(); ++n) {
    ASSERT_NEAR(found.values()[n], expected.values()[n], tolerance) << found.place_of(n);
  }
}

/// With equal scores and V the identity, the output is each pair's factor over the number of keys.
class Dropping : public testing::Test {
 protected:
  static constexpr Index keys = 64;

  auto pipeline(double rate, std::uint64_t seed, Index queries = 200) const {
    const auto q = tensor_of<float>(Array({2, 3, queries, 1}));
    const auto k = tensor_of<float>(Array({2, 1, keys, 1}));
    const auto v = tabulate<float>([](Index, Index, Index j, Index f) { return j == f ? keys : 0; },
                                   2, 1, keys, keys);
    return Scores(q, k).query_offset(200 - queries) | Softmax() | Dropout(rate, seed) | Values(v);
  }
  Array factors(double rate, std::uint64_t seed, Index queries = 200) const {
    return result_of(pipeline(rate, seed, queries), {2, 3, queries, keys});
  }
};

TEST_F(Dropping, DropsAtItsRateAndScalesTheRest) {
  for (const double rate : {0.0, 0.1, 0.75}) {
    const Array found = factors(rate, 7);
    for (const double x : found.values()) ASSERT_NEAR(x, x == 0 ? 0 : 1 / (1 - rate), 1e-6);
    const double size = std::ssize(found.values());
    EXPECT_NEAR(std::ranges::count(found.values(), 0) / size, rate,
                4 * std::sqrt(rate * (1 - rate) / size));
  }
}

TEST_F(Dropping, DrawsApartForEachSeedItemHeadQueryAndKey) {
  const Array one = factors(0.5, 1);
  const auto expect_unrelated = [&](const Array& other, Index db, Index dh, Index di, Index dj) {
    double same = 0, all = 0;
    for_each_row({2 - db, 3 - dh, 200 - di, 1}, [&](Index b, Index h, Index i) {
      for (Index j = 0; j + dj < keys; ++j, ++all)
        same += one(b, h, i, j) == other(b + db, h + dh, i + di, j + dj) ? 1 : 0;
    });
    EXPECT_NEAR(same / all, 0.5, 2 / std::sqrt(all)) << db << dh << di << dj;
  };
  expect_unrelated(factors(0.5, 2), 0, 0, 0, 0);
  expect_unrelated(factors(0.5, 1 + (1ULL << 40)), 0, 0, 0, 0);
  for (int n = 1; n < 16; ++n) expect_unrelated(one, n & 1, n >> 1 & 1, n >> 2 & 1, n >> 3);
}

TEST_F(Dropping, DrawsTheSameInACachedStepAndOnEveryBackEnd) {
  Array full;
  Array step;
  EXPECT_TRUE(ran(launches_of([&] { full = factors(0.5, 3); }), Kernel::prefill));
  EXPECT_TRUE(ran(launches_of([&] { step = factors(0.5, 3, 1); }), Kernel::decode));
  EXPECT_TRUE(same_bits(step.row(1, 2, 0), full.row(1, 2, 199)));

  const auto out = tensor_of<float>(Array(full.extents()));
  run_reference(pipeline(0.5, 3), out);
  Kokkos::fence();
  EXPECT_TRUE(same_bits(array_of(out), full));
#if defined(HEED_TEST_EMULATOR)
  Kokkos::deep_copy(out, -1);
  emulator::emulate_in_float16<emulator::Amd>(pipeline(0.5, 3), out);
  EXPECT_TRUE(same_bits(array_of(out), full));
#endif
}

auto lse_of(Index batch, Index heads, Index queries, double value = not_a_number) {
  return tabulate<float>([&](auto...) { return value; }, batch, heads, queries);
}

TEST(Merge, JoinsTwoRunsOfKeysIntoTheWhole) {
  Random random(1);
  const Extents extents{2, 3, 40, 5};
  const auto q = tensor_of<float>(random.array(extents, float_format, 3));
  const auto k = tensor_of<float>(random.array(extents, float_format, 3));
  const auto v = tensor_of<float>(random.array(extents, float_format));
  const auto over = [&](int begin, int end) {
    const auto rows = [&](const auto& x) {
      return Kokkos::subview(x, Kokkos::ALL, Kokkos::ALL, std::pair(begin, end), Kokkos::ALL);
    };
    const std::pair part(tensor_of<float>(Array(extents)), lse_of(2, 3, 40));
    run(Scores(q, rows(k)).query_offset(0).key_offset(begin) | CausalMask() |
            Softmax().lse(part.second) | Values(rows(v)),
        part.first);
    return part;
  };
  const auto [whole, whole_lse] = over(0, 40);
  const auto [early, early_lse] = over(0, 17);
  const auto [late, late_lse] = over(17, 40);

  const Strided<double> out(Array(extents), {.order = {2, 3, 1, 0}});
  const auto lse = lse_of(2, 3, 40);
  merge(early, early_lse, late, late_lse, out.view(), lse);
  merge(early, early_lse, late, late_lse, late, late_lse);
  Kokkos::fence();
  for (const Array& found : {out.read(), array_of(late)}) expect_near(found, array_of(whole), 2e-6);
  for (const auto& found : {lse, late_lse}) expect_near(array_of(found), array_of(whole_lse), 2e-6);
}

std::pair<double, double> merged(double out_a, double lse_a, double out_b, double lse_b) {
  const auto out = tensor_of<float>(Array({1, 1, 1, 1}, out_a));
  const auto lse = lse_of(1, 1, 1, lse_a);
  merge(out, lse, tensor_of<float>(Array({1, 1, 1, 1}, out_b)), lse_of(1, 1, 1, lse_b), out, lse);
  Kokkos::fence();
  return {out(0, 0, 0, 0), lse(0, 0, 0)};
}

TEST(Merge, HasAnIdentityAndTakesExtremes) {
  EXPECT_EQ(merged(0, -infinity, 0, -infinity), std::pair(0.0, -infinity));
  EXPECT_EQ(merged(not_a_number, -infinity, 3, 2), std::pair(3.0, 2.0));
  EXPECT_EQ(merged(1, -float_format.max(), 3, -float_format.max()),
            std::pair(2.0, -float_format.max()));
  EXPECT_EQ(merged(1, float_format.max(), 3, -float_format.max()),
            std::pair(1.0, float_format.max()));
  EXPECT_TRUE(std::isnan(merged(1, not_a_number, 3, 0).first));
}

TEST(Rotary, DoesNotRoundThePosition) {
  const auto x = tensor_of<bfloat16>(Array({1, 1, 1, 2}, {1, 0}));
  const auto rope = Rope(Pairs::adjacent).frequencies(vector_of({1.F}));
  EXPECT_NEAR(result_of((x | rope).offset(257), {1, 1, 1, 2})(0, 0, 0, 0), 0.819306, 1e-6);
}

TEST(Rotary, RunsAlonePreciselyAtAMillion) {
  const Array x = Random(1).array({2, 3, 70, 40}, float_format);
  const Strided<float> given(x, {.order = {3, 1, 2, 0}, .padding = 1});
  const auto offsets = vector_of({1'000'000, -5});
  Array expected = x;
  for_each_row(x.extents(), [&](Index b, Index h, Index i) {
    for (Index t = 0; t < 20; ++t) {
      const double angle = (offsets(b) + i) * std::pow(1e4, -t / 20.0);
      expected(b, h, i, t) = x(b, h, i, t) * std::cos(angle) - x(b, h, i, t + 20) * std::sin(angle);
      expected(b, h, i, t + 20) =
          x(b, h, i, t) * std::sin(angle) + x(b, h, i, t + 20) * std::cos(angle);
    }
  });
  const auto turned = (given.const_view() | Rope(Pairs::halves)).offset(offsets);
  expect_near(result_of(turned, x.extents()), expected, 3e-7);

  // The reference goes through the kernel that a GPU uses.
  const auto out = tensor_of<double>(Array(x.extents()));
  run_reference(turned, out);
  Kokkos::fence();
  expect_near(array_of(out), expected, 1e-9);
}

TEST(Rotary, FillsACacheWithWhatTheFusedFormComputes) {
  Random random(2);
  const auto q = tensor_of<float>(random.array({1, 4, 3, 16}, float_format));
  const auto k = tensor_of<float>(random.array({1, 2, 200, 16}, float_format));
  const auto rope = Rope(Pairs::adjacent).width(8);
  const auto cache = tensor_of<float>(result_of(k | rope, {1, 2, 200, 16}));
  EXPECT_TRUE(same_bits(result_of(Scores(q | rope, cache), {1, 4, 3, 200}),
                        result_of(Scores(q | rope, k | rope), {1, 4, 3, 200})));
}

TEST(SinusoidalTable, AlternatesSinesAndCosines) {
  const auto table = sinusoidal_table<double, Kokkos::HostSpace>(9, 5);
  EXPECT_THAT(
      (std::vector(&table(7, 0), &table(8, 0))),
      testing::Pointwise(testing::DoubleNear(1e-14),
                         {std::sin(7.0), std::cos(7.0), std::sin(7 / std::pow(1e4, 0.4)),
                          std::cos(7 / std::pow(1e4, 0.4)), std::sin(7 / std::pow(1e4, 0.8))}));
}

TEST(DocumentIds, ComeFromCumulativeLengths) {
  const auto ids = document_ids(vector_of({0, 2, 2, 5}));
  EXPECT_THAT(std::vector(ids.data(), ids.data() + ids.size()),
              testing::ElementsAre(0, 0, 2, 2, 2));
}

}  // namespace
}  // namespace heed::test
