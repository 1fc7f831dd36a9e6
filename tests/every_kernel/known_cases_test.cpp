// Small inputs that other attention kernels have got wrong, with outputs worked out by hand. Each
// runs forward and backward on every kernel, at every head dim. The laws cover their wider kinds.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "every_kernel/subjects.hpp"

namespace heed::test {
namespace {

using testing::DoubleNear;
using testing::Each;
using testing::Pointwise;

/// One head, in which every product of Q and K is 0. By default there is one query, at position 1,
/// and there are two keys, whose values are 1 and 3.
class KnownCase : public SiteTest {
 protected:
  KnownCase() { use(1, {1, 3}); }

  /// Each feature of V holds a key's value, with alternating signs. Q and K are at right angles, so
  /// that they have gradients. The loss is the sum of one feature of the output.
  void use(Index queries, const std::vector<double>& values) {
    const Index keys = std::ssize(values);
    const Index width = site.head_dim;
    trial = make_trial(site.stack, {1, 1, 1, lead + queries, keys, width, width}, random);
    trial.parameters = stages_off();
    use_keys(0, keys);
    trial.q = Array(trial.shape.q());
    trial.k = Array(trial.shape.k());
    d_out = Array(trial.shape.output());
    const double length = std::exp2(std::ilogb(1 / trial.scale));
    for (Index i = 0; i < trial.shape.queries; ++i) {
      trial.q(0, 0, i, 0) = length;
      d_out(0, 0, i, width - 2) = i < lead ? 0 : 1;
    }
    for (Index j = 0; j < keys; ++j) {
      trial.k(0, 0, j, width - 1) = length * (j + 1);
      for (Index f = 0; f < width; ++f) trial.v(0, 0, j, f) = sign(f) * values[j];
    }
  }

  void use_keys(Index offset, Index length) {
    const Index queries = trial.shape.queries;
    trial.items[0] = {offset + length - queries, offset, queries, 0, length};
  }

  void keep_keys_below(Index end) {
    stages.dense_mask = [end](Index, Index j) { return j < end; };
  }

  /// Expects these outputs, one for each query, and the oracle's gradients. Returns their lse.
  std::vector<double> expect_rows(const std::vector<double>& expected) {
    found = site.run(trial, d_out);
    std::vector<double> lse;
    for (Index i = lead; i < trial.shape.queries; ++i) {
      const double row = expected.at(i - lead);
      // Matrix cores round the weights, and then the output.
      const double tolerance = row == 0 ? 0 : std::max(1e-6, element.ulp(1) + element.ulp(row) / 2);
      std::vector<double> features(site.head_dim);
      for (Index f = 0; f < site.head_dim; ++f) features[f] = sign(f) * found.out(0, 0, i, f);
      EXPECT_THAT(features, Each(DoubleNear(row, tolerance))) << "query " << i - lead;
      lse.push_back(found.lse(0, 0, i));
    }
    if (!site.is_reference()) {
      const Gradients precise = differentiate(trial, site.stack.definition(trial), d_out);
      expect_gradient("d_q", found.d_q, precise.q);
      expect_gradient("d_k", found.d_k, precise.k);
      expect_gradient("d_v", found.d_v, precise.v);
      expect_gradient("d_table", found.d_table, sum_by_distance(trial, precise.scores));
    }
    return lse;
  }

  /// That of a masked key is exactly 0.
  void expect_no_gradient_at_key(Index j) const {
    if (site.is_reference()) return;
    EXPECT_THAT(found.d_k.row(0, 0, j), Each(0));
    EXPECT_THAT(found.d_v.row(0, 0, j), Each(0));
  }

  /// Queries that stand before those of the case, so that prefill takes it.
  const Index lead = site.kernel == Kernel::prefill ? 9 : 0;
  Trial trial;
  Parameters& stages = trial.parameters;
  Array d_out;
  BothPasses found;

 private:
  static double sign(Index feature) { return feature % 2 == 0 ? 1 : -1; }

  /// They come from differences of numbers up to 3.
  void expect_gradient(const char* name, const Array& gradient, const Array& precise) const {
    EXPECT_THAT(gradient.values(),
                Pointwise(DoubleNear(std::max(1e-6, 2 * element.ulp(3))), precise.values()))
        << name;
  }
};

TEST_P(KnownCase, EqualScoresGiveTheMean) {
  EXPECT_THAT(expect_rows({2}), Each(DoubleNear(std::numbers::ln2, 1e-6)));
  if (site.is_reference()) return;
  // Each value has half the weight. The scores' gradients are (1 - 2) / 2 and (3 - 2) / 2.
  EXPECT_NEAR(found.d_v(0, 0, 1, site.head_dim - 2), 0.5, 1e-6);
  EXPECT_NEAR(found.d_table(1 - least_distance(trial), 0, 0), -0.5, 1e-6);
  EXPECT_NEAR(found.d_table(0 - least_distance(trial), 0, 0), 0.5, 1e-6);
}

TEST_P(KnownCase, ARowWithEveryKeyMaskedGivesZero) {
  keep_keys_below(0);
  EXPECT_THAT(expect_rows({0}), Each(-infinity));
  expect_no_gradient_at_key(0);
}

TEST_P(KnownCase, ACachedCausalStepSeesEveryKey) {
  stages.causal = true;
  expect_rows({2});
}

TEST_P(KnownCase, ACausalQueryBeforeTheFirstKeyGivesZero) {
  use(2, {1});
  stages.causal = true;
  EXPECT_THAT(expect_rows({0, 1}), testing::ElementsAre(-infinity, 0));
}

TEST_P(KnownCase, AnAllTrueDenseMaskLeavesTheCausalOne) {
  use(2, {1, 3});
  stages.causal = true;
  keep_keys_below(2);
  expect_rows({1, 2});
}

TEST_P(KnownCase, NoKeysGiveZero) {
  use(1, {});
  EXPECT_THAT(expect_rows({0}), Each(-infinity));
}

TEST_P(KnownCase, AnEmptyCacheGivesZero) {
  use_keys(0, 0);
  EXPECT_THAT(expect_rows({0}), Each(-infinity));
  expect_no_gradient_at_key(0);
}

// No kernel has work, so this asks for none.
TEST_P(KnownCase, NoQueriesGiveNothing) {
  use(-lead, {1, 3});
  EXPECT_TRUE(site.stack.run(trial, d_out, 1).out.values().empty());
}

// The whole sequence beside it is the kernel's work. On a GPU, prefill clears the rows from 64 on.
TEST_P(KnownCase, ASequenceOfLengthZeroGivesZero) {
  const Index queries = site.kernel == Kernel::prefill ? 66 : 2;
  trial = make_trial(site.stack, {2, 1, 1, queries, 2, site.head_dim, site.head_dim}, random);
  stages = stages_off();
  trial.items = {{}, {2 - lead - 1, 0, lead + 1, 0, 2}};
  d_out = Array(trial.shape.output(), 1);
  const Launches launches = launches_of([&] { found = site.stack.run(trial, d_out, 1); });
  EXPECT_THAT(found.out.item(0).values(), Each(0));
  EXPECT_THAT(found.lse.item(0).values(), Each(-infinity));
  if (site.is_reference()) return;
  for (const Array* gradient : {&found.d_q, &found.d_k, &found.d_v})
    EXPECT_THAT(gradient->item(0).values(), Each(0));
  EXPECT_THAT(launches, testing::Contains(testing::Field(&Launch::kernel, site.kernel)));
}

TEST_P(KnownCase, AlibiMeasuresFromTheQuerysPosition) {
  stages.slope = 0.5;
  EXPECT_THAT(expect_rows({2.244919}), Each(DoubleNear(std::log(1 + std::exp(-0.5)), 1e-6)));
}

TEST_P(KnownCase, ScoreStagesApplyInTheOrderWritten) {
  stages.cap = 1;
  stages.slope = 1;
  expect_rows({2.462117});
  std::swap(stages.slope, stages.early_slope);
  expect_rows({2.363399});
}

TEST_P(KnownCase, ASoftCapDoesNotBringBackAMaskedKey) {
  keep_keys_below(1);
  stages.cap = 1;
  expect_rows({1});
  expect_no_gradient_at_key(1);
}

TEST_P(KnownCase, ACausalWindowOfOneHoldsOneKey) {
  stages.causal = true;
  stages.reach = 1;
  expect_rows({3});
}

TEST_P(KnownCase, AMaskedKeyMayHoldNaN) {
  for (Array* operand : {&trial.k, &trial.v}) {
    use(1, {1, 3});
    keep_keys_below(1);
    std::ranges::fill(operand->row(0, 0, 1), not_a_number);
    expect_rows({1});
    expect_no_gradient_at_key(1);
  }
}

TEST_P(KnownCase, ACacheMayHoldNaNBeyondItsLength) {
  use(1, {1, not_a_number});
  use_keys(0, 1);
  expect_rows({1});
  expect_no_gradient_at_key(1);
}

TEST_P(KnownCase, ALookupMayLeaveItsTableOnAMaskedPair) {
  use(2, {1, 3});
  stages.causal = true;
  stages.distance_bias = [](Index distance) { return distance == 1 ? std::log(3.F) : 0; };
  expect_rows({1, 1.5});
}

TEST_P(KnownCase, IntegersMayBeWidenedBeyond32Bits) {
  use_keys(46339, 2);
  stages.masked_pair = 2147488280;  // 46340 * 46341 + 46340
  expect_rows({1});
}

TEST_P(KnownCase, TheDefaultScaleComesFromTheTrueWidth) {
  for (const Index width : {1, 3, 80, 96, 1000}) {
    if (width > site.head_dim) return;
    // The scores are 0 and about 1, and the output is the second weight.
    use(1, {0, 1});
    trial.shape.width = width;
    trial.scale = 1 / std::sqrt(width);
    const double entry = std::round(std::sqrt(width));
    trial.q = Array(trial.shape.q(), 1);
    trial.k = Array(trial.shape.k());
    trial.k(0, 0, 1, width - 1) = entry;
    expect_rows({1 / (1 + std::exp(-entry / std::sqrt(width)))});
  }
}

INSTANTIATE_TEST_SUITE_P(All, KnownCase, testing::ValuesIn(all_sites()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace heed::test
