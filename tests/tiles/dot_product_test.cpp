// Products of bfloat16 by a dot product: the machine's own, and a model of it on the other targets.

#include "support/dot_product.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "cpu/src/common/paired_scores.hpp"
#include "cpu/src/common/paired_sums.hpp"
#include "heed/dsl/error.hpp"
#include "heed/dsl/float16.hpp"
#include "tiles/targets.hpp"

namespace heed::test {
namespace {

using namespace detail::cpu;

constexpr Index tile_keys = 40;
constexpr Index row_pitch = 80;

/// One task's worth of a kernel, on one target.
struct Rig {
  explicit Rig(const TileOps<float>& its_ops) : ops(its_ops) { plan.tile_keys = tile_keys; }

  const TileOps<float>& ops;
  const DotProduct<float>* dot = &any_dot_product(ops.lanes);
  detail::Problem problem;
  FormulaFunctions<float> functions;
  Plan plan;
  Context<float> context{problem, functions, ops, plan, nullptr};
  Buffer<float> memory{1, 1 << 16};
  Scratch<float> scratch{memory.data};
  Prefetcher prefetcher;
};

/// Calls `check(rig, head_dim, queries, keys)`, with an odd first key and every remainder.
template <class Check>
void for_each_shape(const Check& check) {
  for_each_target<float>([&](const TileOps<float>& ops) {
    if (ops.lanes == 1) return;
    for (const Index head_dim : {1, 13, 64, 77}) {
      for (const Index queries : {Index{1}, ops.lanes + 1, ops.block_rows}) {
        Rig rig(ops);
        check(rig, head_dim, queries, detail::Range{head_dim % 2, tile_keys - queries % 3});
      }
    }
  });
}

/// Random numbers of bfloat16, times `scale`.
Buffer<float> narrow_numbers(Index rows, Index pitch, float scale) {
  Buffer<float> numbers(rows, pitch);
  for (float& x : std::span(numbers.data, numbers[rows]))
    x = static_cast<float>(bfloat16(x * scale));
  return numbers;
}

/// A sum in long double, and the sum of its terms' sizes.
struct Sum {
  void add(long double term) {
    value += term;
    size += std::abs(term);
  }

  /// The absolute margin is for the terms that are subnormal as floats.
  bool is_near(float found, double relative) const {
    return std::abs(found - value) <=
           relative * size + 64 * std::numeric_limits<float>::denorm_min();
  }

  long double value = 0;
  long double size = 0;
};

#if defined(HEED_TEST_HAS_BFDOT)
TEST(DotProduct, IsTheMachinesOwn) { EXPECT_STREQ(any_dot_product(4).instruction, "BFDOT"); }
#endif

TEST(DotProduct, IsChosenByASettingOrElseByATrial) {
  static int calls;
  calls = 0;
  const DotProduct<float> counted{
      "counted", tile_ops<float>().lanes,
      [](const PairProduct<float>& product, Prefetcher& prefetcher) {
        if (calls++ == 0) any_dot_product(tile_ops<float>().lanes).multiply(product, prefetcher);
      }};
  EXPECT_EQ(choose_dot_product(&counted, "native"), &counted);
  EXPECT_EQ(choose_dot_product(&counted, "float"), nullptr);
  EXPECT_EQ(choose_dot_product(nullptr, "native"), nullptr);
  EXPECT_EQ(choose_dot_product(nullptr, nullptr), nullptr);
  EXPECT_THROW(choose_dot_product(nullptr, "fast"), Error);
  EXPECT_EQ(calls, 0);
  choose_dot_product(&counted, "");
  EXPECT_GT(calls, 0);
}

TEST(DotProduct, GivesScoresAtAnyScale) {
  for (const auto& [of_q, of_k] : {std::pair(1.F, 1.F),
                                   {0x1p-64F, 0x1p-32F},
                                   {0x1p-128F, 0x1p120F},
                                   {0x1p100F, 0x1p-128F},
                                   {0x1p65F, 0x1p65F}}) {
    for_each_shape([&, scales = std::pair(of_q, of_k)](Rig& rig, Index head_dim, Index queries,
                                                       detail::Range keys) {
      const Buffer<float> q = narrow_numbers(row_pitch, rig.ops.pitch, scales.first);
      const Buffer<float> k = narrow_numbers(tile_keys, row_pitch, scales.second);
      const Buffer<float> scores(tile_keys, rig.ops.pitch);
      PairedScores<float> paired(rig.context, rig.scratch, rig.dot, 1, head_dim, rig.prefetcher);
      paired.set_panel(0, q.data, queries, 0x1p-8F);
      paired.set_keys(k.rows(), tile_keys);
      paired.multiply(keys, 0, {0, queries}, scores.data);
      for (Index n = 0; n < keys.size() * queries; ++n) {
        Sum sum;  // of the panel as it now is, with the factor
        for (Index f = 0; f < head_dim; ++f)
          sum.add(1.0L * k[keys.begin + n / queries][f] * q[f][n % queries]);
        ASSERT_TRUE(sum.is_near(scores[n / queries][n % queries], 0x1p-18)) << scales.first;
      }
    });
  }
}

/// A key of weight 0 holds NaN. If `by_rows`, the weights and the output are not panels.
void expect_weighted_sums(bool by_rows, float of_weights, float of_values) {
  for_each_shape([&](Rig& rig, Index head_dim, Index queries, detail::Range keys) {
    if (by_rows) keys.begin *= 2;
    const Index pitch = by_rows ? row_pitch : rig.ops.pitch;
    const Buffer<float> v = narrow_numbers(tile_keys, row_pitch, of_values);
    const Buffer<float> weights(row_pitch, pitch);
    const Buffer<float> out(row_pitch, pitch);
    const auto at = [&](const Rows<float>& matrix, Index query, Index n) -> float& {
      return by_rows ? matrix[query][n] : matrix[n][query];
    };
    std::fill(out[0], out[row_pitch], 0.F);
    for (float& weight : std::span(weights.data, weights[row_pitch])) weight *= of_weights;
    v[keys.begin + 3][head_dim / 2] = std::numeric_limits<float>::quiet_NaN();
    for (Index query = 0; query < queries; ++query) at(weights, query, 3) = 0;

    PairedSums<float> paired(rig.context, rig.scratch, rig.dot,
                             {tile_keys, head_dim, max_block_rows, pitch}, rig.prefetcher);
    paired.set_rows(v.rows(), tile_keys);
    for (const float factor : {0.5F, 0.25F}) {
      if (by_rows) {
        paired.add_to_rows(keys, weights.rows(), queries, {factor}, out.rows());
      } else {
        paired.add_to_panel(keys, weights.rows(), queries, {factor}, nullptr, out.data);
      }
    }
    for (Index n = 0; n < queries * head_dim; ++n) {
      Sum sum;
      for (Index key = 0; key < keys.size(); ++key) {
        if (key != 3)
          sum.add(0.75L * at(weights, n / head_dim, key) * v[keys.begin + key][n % head_dim]);
      }
      ASSERT_TRUE(sum.is_near(at(out, n / head_dim, n % head_dim), 0x1.01p-8))
          << of_weights << " times " << of_values;
    }
  });
}

TEST(DotProduct, GivesWeightedSumsAtAnyScale) {
  for (const bool by_rows : {false, true}) {
    for (const auto& [of_weights, of_values] : {std::pair(1.F, 1.F),
                                                {1.F, 0x1p-125F},
                                                {0x1p-130F, 1.F},
                                                {0x1p-70F, 0x1p-60F},
                                                {0x1p49F, 0x1p41F},
                                                {0x1p120F, 0x1p-125F}})
      expect_weighted_sums(by_rows, of_weights, of_values);
  }
}

}  // namespace
}  // namespace heed::test
