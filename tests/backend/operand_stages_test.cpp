// RmsNorm and RoPE's tables for each item, where the laws do not reach: weights for each head,
// extreme sizes, new rows of a cache, and refusals.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <heed/heed.hpp>
#include <numeric>
#include <sstream>

#include "backend/refusal.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace {

double norm_weight(Index head, Index f) { return noise(head, f) / 2; }

Array rms_normed(Array x, double eps) {
  for_each_row(x.extents(), [&](Index b, Index h, Index i) {
    const auto row = x.row(b, h, i);
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    for (Index f = 0; f < std::ssize(row); ++f)
      row[f] *= norm_weight(h, f) / std::sqrt(squares / row.size() + eps);
  });
  return x;
}

auto norm_weights(Index heads, Index head_dim, const Layout& layout = {}) {
  const Array weights = array_of(tabulate<float>(norm_weight, heads, head_dim));
  return Strided<bfloat16, 2>(weights, layout);
}

void expect_close(const Array& found, const Array& expected) {
  EXPECT_THAT(found.values(), testing::Pointwise(testing::DoubleNear(1e-5), expected.values()));
}

TEST(RmsNorm, MatchesItsDefinitionForAnyShapeStrideAndSize) {
  Random random(1);
  for (int n = 0; n < 24; ++n) {
    const Extents shape{random.between(1, 2), random.between(1, 3), random.between(1, 70),
                        random.between(1, 70)};
    // The squares of the first underflow in float, and those of the last overflow.
    const int power = 100 * (n % 3 - 1);
    const double eps = n % 4 < 2 ? 0 : std::ldexp(0.25, std::min(2 * power, 0));
    Array x = random.array(shape, float_format);
    for (double& entry : x.values()) entry = std::ldexp(entry, power);
    const auto weights = norm_weights(shape[1], shape[3], {.step = 1 + n % 2});
    const auto operand = tensor_of<float>(x) | RmsNorm(weights.view(), eps);
    const auto check = [&](const auto& back_end) {
      const auto out = tensor_of<float>(Array(shape, not_a_number));
      detail::run_on(back_end, operand, out, nullptr);
      Kokkos::fence();
      expect_close(array_of(out), rms_normed(x, eps));
    };
    SCOPED_TRACE(n);
    OnCpu::with(n % 3, check);
    OnPortable::with(n % 3, check);
  }
}

TEST(RmsNorm, TakesTheWeightsOfEachOperandsOwnHeads) {
  Random random(2);
  const auto of_q = norm_weights(4, 8);
  const auto of_k = norm_weights(2, 8);
  for (const Index queries : {1, 3, 70}) {  // decode and prefill
    const Array q = random.array({2, 4, queries, 8}, float_format);
    const Array k = random.array({2, 2, 90, 8}, float_format);
    const auto attend = [&](const auto& its_q, const auto& its_k) {
      const auto out = tensor_of<float>(Array(q.extents(), not_a_number));
      run(Kokkos::DefaultHostExecutionSpace(), Scores(its_q, its_k) | Softmax() | Values(its_k),
          out);
      Kokkos::fence();
      return array_of(out);
    };
    expect_close(
        attend(tensor_of<float>(q) | RmsNorm(of_q.view(), 0.5),
               tensor_of<float>(k) | RmsNorm(of_k.view(), 0.5)),
        attend(tensor_of<float>(rms_normed(q, 0.5)), tensor_of<float>(rms_normed(k, 0.5))));
  }
}

// Two sequences gain 3 and 2 rows, which are packed. The tables go with those rows, and not with
// their places in the cache.
TEST(RmsNorm, AndTablesOfRowsActOnWhatIsAppended) {
  const Array rows = Random(3).array({1, 2, 5, 2}, float_format);
  const auto cos = tabulate<float>([](Index, Index i, Index) { return std::cos(i); }, 1, 5, 1);
  const auto sin = tabulate<float>([](Index, Index i, Index) { return std::sin(i); }, 1, 5, 1);
  const auto weights = norm_weights(2, 2);
  const auto staged =
      tensor_of<float>(rows) | RmsNorm(weights.view(), 0.5) | Rope(Pairs::halves).tables(cos, sin);
  const auto cache = tensor_of<float>(Array({2, 2, 9, 2}));
  append(staged, cache, vector_of({7, 2}), vector_of({0, 3, 5}));
  Kokkos::fence();

  const Array normed = rms_normed(rows, 0.5);
  Array expected({2, 2, 9, 2});
  for_each_row(rows.extents(), [&](Index, Index h, Index i) {
    const auto slot = i < 3 ? expected.row(0, h, 4 + i) : expected.row(1, h, i - 3);
    slot[0] = normed(0, h, i, 0) * std::cos(i) - normed(0, h, i, 1) * std::sin(i);
    slot[1] = normed(0, h, i, 0) * std::sin(i) + normed(0, h, i, 1) * std::cos(i);
  });
  expect_close(array_of(cache), expected);

  const Verdict verdict = verify(staged);
  EXPECT_TRUE(verdict) << verdict.message();
  std::ostringstream text;
  explain(staged, text);
  EXPECT_THAT(text.str(), testing::HasSubstr("rope(rms_norm(x))"));
}

TEST_F(Refusal, NamesAWeightOrATableOfRowsThatDoesNotFit) {
  using testing::StartsWith;
  for (const double eps : {-1e-6, infinity, not_a_number})
    EXPECT_THAT(refusal_of([&] { static_cast<void>(RmsNorm(filled(8), eps)); }),
                StartsWith("heed: RmsNorm: eps is "));
  const auto of_k = [&](const auto& stage) { return of(k | stage, filled(2, 2, 6, 8)); };
  EXPECT_THAT(of_k(RmsNorm(filled(7), 0)),
              StartsWith("heed: RmsNorm: weight has shape (7), expected (8)"));
  EXPECT_THAT(of_k(RmsNorm(filled(4, 8), 0)),
              StartsWith("heed: RmsNorm: weight has shape (4, 8), expected (2, 8)"));
  const auto tables = [](Index batch, Index rows) {
    return Rope(Pairs::halves).tables(filled(batch, rows, 4), filled(batch, rows, 4));
  };
  EXPECT_EQ(of_k(tables(1, 6)), "accepted");
  EXPECT_THAT(of_k(tables(3, 6)),
              StartsWith("heed: Rope: cos has shape (3, 6, 4), expected (2, 6, 4)"));
  EXPECT_THAT(of_k(tables(2, 7)),
              StartsWith("heed: Rope: cos has shape (2, 7, 4), expected (2, 6, 4)"));
  EXPECT_THAT(of_k(Rope(Pairs::halves).tables(filled(2, 6, 4), filled(1, 6, 4))),
              StartsWith("heed: Rope: sin has shape (1, 6, 4), expected (2, 6, 4)"));
}

}  // namespace
}  // namespace heed::test
