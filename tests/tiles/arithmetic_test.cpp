// The products, the softmax and masking on every target, against plain loops in long double.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "tiles/targets.hpp"

namespace heed::test {
namespace {

using detail::Range;

template <class Real>
class Arithmetic : public testing::Test {
 protected:
  static constexpr Real epsilon = std::numeric_limits<Real>::epsilon();
  static constexpr Real infinity = std::numeric_limits<Real>::infinity();
  static constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();

  detail::cpu::Prefetcher prefetcher;

  /// Calls `check(ops, queries, rows)` for panels of one, two and three vectors, with row counts
  /// that leave each remainder.
  template <class Check>
  static void for_each_panel(const Check& check) {
    for_each_target<Real>([&](const TileOps<Real>& ops) {
      for (const Index queries : {Index{1}, ops.lanes + 1, ops.block_rows}) {
        for (const Index rows : {1, 4, 7, 21}) check(ops, queries, rows);
      }
    });
  }
};

using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Arithmetic, Reals, );

TYPED_TEST(Arithmetic, ScoresAreDotProducts) {
  this->for_each_panel([&](const auto& ops, Index queries, Index keys) {
    for (const Index depth : {0, 1, 13}) {
      const Buffer<TypeParam> k(keys, 16);
      const Buffer<TypeParam> q(depth, ops.pitch);
      const Buffer<TypeParam> scores(keys, ops.pitch);
      ops.score(k.rows(), keys, depth, q.data, queries, scores.data, this->prefetcher);
      for (Index i = 0; i < keys * queries; ++i) {
        long double sum = 0;
        for (Index f = 0; f < depth; ++f) sum += 1.0L * k[i / queries][f] * q[f][i % queries];
        ASSERT_LE(std::abs(scores[i / queries][i % queries] - sum), depth * this->epsilon);
      }
    }
  });
}

TYPED_TEST(Arithmetic, OutputIsRescaledAndAGuardSkipsZeroWeights) {
  this->for_each_panel([&](const auto& ops, Index queries, Index depth) {
    constexpr Index keys = 11;
    const Buffer<TypeParam> v(keys, 32);
    const Buffer<TypeParam> weights(keys, ops.pitch);
    const Buffer<TypeParam> rescale(1, ops.pitch);
    const Buffer<TypeParam> before(depth, ops.pitch);
    const Buffer<TypeParam> plain(depth, ops.pitch);
    const Buffer<TypeParam> guarded(depth, ops.pitch);
    std::copy(before[0], before[depth], plain.data);
    std::copy(before[0], before[depth], guarded.data);
    std::fill(weights[5], weights[6], 0);
    ops.accumulate(v.rows(), keys, depth, weights.data, rescale.data, queries, false, plain.data,
                   this->prefetcher);
    std::fill(v[5], v[6], this->nan);
    ops.accumulate(v.rows(), keys, depth, weights.data, rescale.data, queries, true, guarded.data,
                   this->prefetcher);
    for (Index i = 0; i < depth * queries; ++i) {
      const Index f = i / queries;
      const Index query = i % queries;
      long double sum = 1.0L * before[f][query] * rescale[0][query];
      for (Index key = 0; key < keys; ++key)
        sum += key == 5 ? 0 : 1.0L * v[key][f] * weights[key][query];
      ASSERT_LE(std::abs(plain[f][query] - sum), keys * this->epsilon);
      ASSERT_EQ(guarded[f][query], plain[f][query]);
    }
  });
}

TYPED_TEST(Arithmetic, SoftmaxFollowsItsPeak) {
  this->for_each_panel([&](const auto& ops, Index queries, Index keys) {
    for (const int headroom : {32, 0}) {
      const Buffer<TypeParam> scores(keys, ops.pitch);
      const Buffer<TypeParam> weights(keys, ops.pitch);
      const Buffer<TypeParam> before(2, ops.pitch);
      const Buffer<TypeParam> state(3, ops.pitch);
      std::transform(scores[0], scores[keys], scores.data, [](auto x) { return 20 * x; });
      std::copy(scores[0], scores[keys], weights.data);
      std::fill(before[1], before[2], std::ldexp(TypeParam{3}, headroom));
      std::copy(before[0], before[2], state.data);
      ops.softmax_step(weights.data, keys, queries, headroom, {state[0], state[1], state[2]});
      for (Index query = 0; query < queries; ++query) {
        long double peak = before[0][query];
        for (Index key = 0; key < keys; ++key)
          peak = std::max<long double>(peak, scores[key][query]);
        ASSERT_EQ(state[0][query], peak);
        const auto expect_exp = [&](long double found, long double x) {
          EXPECT_LE(std::abs(found / std::exp(x) - 1), (2 - 1.5 * x) * this->epsilon) << x;
        };
        expect_exp(state[2][query], before[0][query] - peak);
        long double total = 1.0L * before[1][query] * state[2][query];
        for (Index key = 0; key < keys; ++key) {
          expect_exp(std::ldexp(weights[key][query], -headroom), scores[key][query] - peak);
          total += weights[key][query];
        }
        ASSERT_LE(std::abs(state[1][query] / total - 1), keys * this->epsilon);
      }
    }
  });
}

TYPED_TEST(Arithmetic, SoftmaxTakesExtremeScores) {
  for_each_target<TypeParam>([&](const auto& ops) {
    constexpr TypeParam most = std::numeric_limits<TypeParam>::max();
    const TypeParam subnormal = std::log(std::numeric_limits<TypeParam>::min()) - 1;
    const auto weight_beside = [&](TypeParam other, TypeParam x) {
      const Buffer<TypeParam> scores(2, ops.pitch);
      const Buffer<TypeParam> state(3, ops.pitch);
      scores[0][0] = other;
      scores[1][0] = x;
      state[0][0] = -most;
      const bool weighs = ops.softmax_step(scores.data, 2, 1, 0, {state[0], state[1], state[2]});
      return weighs ? scores[1][0] : 0;
    };
    EXPECT_EQ(weight_beside(-this->infinity, -this->infinity), 0);
    EXPECT_EQ(weight_beside(-this->infinity, -most), 1);
    EXPECT_EQ(weight_beside(most, -most), 0);
    EXPECT_EQ(weight_beside(0, subnormal), 0);
    EXPECT_GT(weight_beside(0, subnormal + 2), 0);
    EXPECT_TRUE(std::isnan(weight_beside(0, this->nan)));
  });
}

TYPED_TEST(Arithmetic, SoftmaxPassesOverATileOnlyIfEveryWeightIsZero) {
  this->for_each_panel([&](const auto& ops, Index queries, Index keys) {
    const auto weighs_with = [&](TypeParam x) {
      const Buffer<TypeParam> scores(keys, ops.pitch);
      const Buffer<TypeParam> state(3, ops.pitch);
      std::fill(scores[0], scores[keys], -1000);
      scores[keys / 3][queries - 1] = x;
      return ops.softmax_step(scores.data, keys, queries, 32, {state[0], state[1], state[2]});
    };
    EXPECT_FALSE(weighs_with(-this->infinity));
    EXPECT_TRUE(weighs_with(std::log(std::numeric_limits<TypeParam>::min()) + 2));
    EXPECT_TRUE(weighs_with(this->nan));
  });
}

TYPED_TEST(Arithmetic, ScalingReportsTheColumnsThatAreNotFinite) {
  this->for_each_panel([&](const auto& ops, Index queries, Index rows) {
    const Buffer<TypeParam> panel(rows, ops.pitch);
    const Buffer<TypeParam> factors(1, ops.pitch);
    const TypeParam expected = panel[rows - 1][0] * factors[0][0];
    std::fill(panel[0] + queries, panel[1], this->nan);  // lanes not in use
    EXPECT_EQ(ops.scale_columns(panel.data, rows, queries, factors.data), 0);
    EXPECT_EQ(panel[rows - 1][0], expected);
    panel[0][0] = this->nan;
    panel[rows - 1][queries - 1] = this->infinity;
    EXPECT_EQ(ops.scale_columns(panel.data, rows, queries, factors.data),
              1 | 1ULL << (queries - 1));
  });
}

TYPED_TEST(Arithmetic, FindsTheLeastMagnitudeInUse) {
  this->for_each_panel([&](const auto& ops, Index queries, Index rows) {
    const Buffer<TypeParam> panel(rows + 1, ops.pitch);
    for (Index i = 0; i < rows * ops.pitch; ++i) panel.data[i] = i % ops.pitch < queries ? 3 : 0;
    panel[0][queries - 1] = -2;
    std::fill(panel[rows], panel[rows + 1], this->nan);
    EXPECT_EQ(ops.min_abs(panel.data, rows + 1, queries), 2);
  });
}

TYPED_TEST(Arithmetic, FindsTheLongestRow) {
  this->for_each_panel([&](const auto& ops, Index columns, Index rows) {
    const Buffer<TypeParam> x(rows, 64);
    for (Index i = 0; i < rows * 64; ++i) x.data[i] = i % 64 < columns ? 1 : this->nan;
    x[rows / 2][columns - 1] = -3;
    EXPECT_EQ(ops.max_squared_norm(x.rows(), rows, columns), columns + 8);
    x[0][0] = this->nan;
    EXPECT_EQ(ops.max_squared_norm(x.rows(), rows, columns), this->infinity);
  });
}

TYPED_TEST(Arithmetic, FindsAnEntryThatIsNotFinite) {
  this->for_each_panel([&](const auto& ops, Index columns, Index rows) {
    const Buffer<TypeParam> x(rows, 64);
    for (Index i = 0; i < rows * 64; ++i)
      x.data[i] = i % 64 < columns ? std::numeric_limits<TypeParam>::max() : this->nan;
    EXPECT_FALSE(ops.has_non_finite(x.rows(), rows, columns));
    x[rows - 1][columns - 1] = -this->infinity;
    EXPECT_TRUE(ops.has_non_finite(x.rows(), rows, columns));
    x[rows - 1][columns - 1] = 0;
    x[0][0] = this->nan;
    EXPECT_TRUE(ops.has_non_finite(x.rows(), rows, columns));
  });
}

TYPED_TEST(Arithmetic, FindsTheScoreNearestToItsRowMax) {
  this->for_each_panel([&](const auto& ops, Index queries, Index keys) {
    const Buffer<TypeParam> scores(keys, ops.pitch);
    const Buffer<TypeParam> maxes(1, ops.pitch);
    std::fill(maxes[0], maxes[1], 5);
    for (Index i = 0; i < keys * ops.pitch; ++i) scores.data[i] = i % ops.pitch < queries ? -40 : 9;
    const auto gap = [&] { return ops.max_gap(scores.data, keys, queries, maxes.data, -20); };
    TypeParam& middle = scores[keys / 2][queries - 1];
    middle = -25;
    EXPECT_EQ(gap(), -30);
    middle = -15;
    EXPECT_EQ(gap(), this->infinity);
    middle = this->nan;
    EXPECT_EQ(gap(), this->infinity);
  });
}

TYPED_TEST(Arithmetic, MasksSelectAndTrim) {
  this->for_each_panel([&](const auto& ops, Index queries, Index rows) {
    const Buffer<TypeParam> keep(rows, ops.pitch);
    const Buffer<TypeParam> scores(rows, ops.pitch);
    for (Index i = 0; i < rows * ops.pitch; ++i) keep.data[i] = i % ops.pitch < queries ? 0 : 1;
    const auto kept = [&] { return ops.kept_part(keep.data, rows, queries); };
    EXPECT_TRUE(kept().rows.empty());
    keep[rows / 2][queries - 1] = 1;
    EXPECT_EQ(kept().columns, (Range{(queries - 1) / ops.lanes * ops.lanes, queries}));
    keep[rows / 3][0] = 1;
    EXPECT_EQ(kept().rows, (Range{rows / 3, rows / 2 + 1}));
    EXPECT_EQ(kept().columns, (Range{0, queries}));

    std::fill(scores[0], scores[rows], this->nan);
    ops.mask(keep.rows(), rows, queries, -this->infinity, scores.rows());
    for (Index i = 0; i < rows * queries; ++i) {
      const TypeParam found = scores[i / queries][i % queries];
      ASSERT_TRUE(keep[i / queries][i % queries] == 0 ? found == -this->infinity
                                                      : std::isnan(found));
    }
  });
}

}  // namespace
}  // namespace heed::test
