// What the CPU's prefill derives from a formula changes its cost, and not its result. Each
// optimisation is switched off by hiding what it looks for behind a function of the user's own.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <heed/heed.hpp>

#include "backend/cpu.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

/// Its first argument, with no bounds.
struct FirstInteger {
  using Argument = int;
  KOKKOS_FUNCTION static int value(int x, int) { return x; }
};

/// A position that has no bounds, and seems to vary with the score. Nothing that reads it can be
/// skipped, hoisted or remembered.
auto hidden(const auto& position) {
  return clamp(call(FirstInteger{}, position, cast<int>(score)), 0, 1 << 20);
}

/// Its argument. It counts its evaluations, and may have no bounds to give.
struct Counted {
  template <class T>
  KOKKOS_FUNCTION T value(T x) const {
    KOKKOS_IF_ON_HOST((count->fetch_add(1, std::memory_order_relaxed);))
    return x;
  }
  template <class T>
  KOKKOS_FUNCTION Interval<T> bounds(Interval<T> x) const {
    return bounded ? x : Interval<T>::everything();
  }

  std::atomic<Index>* count;
  bool bounded = true;
};

class Structure : public testing::Test {
 protected:
  void draw(Index queries, Index keys, Index heads = 2, Index width = 8) {
    q = tensor_of<float>(random.array({1, heads, queries, width}, float_format, 2));
    k = tensor_of<float>(random.array({1, heads, keys, width}, float_format, 2));
    v = tensor_of<float>(random.array({1, heads, keys, width}, float_format));
  }

  Array output_of(const auto& stages) {
    const auto out = tensor_of<float>(array_of(q));
    const auto space = host_instance(3);
    count = 0;
    EXPECT_TRUE(
        ran(launches_of([&] { run(space, Scores(q, k) | stages | Values(v), out, workspace); }),
            Kernel::prefill));
    space.fence();
    return array_of(out);
  }

  auto counted(bool bounded = true) { return Modify(call(Counted{&count, bounded}, score)); }

  /// Of a random mask, given as a function of the two positions.
  void expect_same_bits_when_hidden(const auto& keeps) {
    EXPECT_TRUE(same_bits(output_of(Mask(keeps(q_pos, k_pos)) | Softmax()),
                          output_of(Mask(keeps(hidden(q_pos), hidden(k_pos))) | Softmax())));
  }

  void expect_near_when_hidden(const auto& bias) {
    const Array found = output_of(Bias(bias(q_pos, k_pos)) | Softmax());
    const Array plain = output_of(Bias(bias(hidden(q_pos), hidden(k_pos))) | Softmax());
    for (std::size_t n = 0; n < found.values().size(); ++n)
      ASSERT_NEAR(found.values()[n], plain.values()[n], 1e-5) << found.place_of(n);
  }

  /// Returns the share of the scores that were computed.
  double expect_same_bits_when_skipping(const auto& before, const auto& after) {
    const Array plain = output_of(before | counted(false) | after);
    const double all = count;
    EXPECT_TRUE(same_bits(output_of(before | counted() | after), plain));
    return count / all;
  }

  /// Ten times the tokens take at most twelve times the scores.
  void expect_linear_cost(const auto& stages_for) {
    draw(4'000, 4'000, 1);
    output_of(stages_for(4'000) | counted() | Softmax());
    const Index few = count;
    draw(40'000, 40'000, 1);
    output_of(stages_for(40'000) | counted() | Softmax());
    EXPECT_LE(count, 12 * few);
    EXPECT_LT(workspace.bytes(), 40'000U * 4);
  }

  int some(Index low, Index high) { return static_cast<int>(random.between(low, high)); }

  Random random = random_for_this_test();
  Tensor<float, Memory> q, k, v;
  std::atomic<Index> count = 0;
  Workspace workspace;
};

TEST_F(Structure, RandomMasksGiveTheSameBitsWithNoSparsity) {
  for (int round = 0; round < 4; ++round) {
    const Index keys = some(300, 600);
    draw(some(65, keys), keys, 1);
    const int a = some(1, 200), b = some(2, 200), c = some(2, 5);
    const auto labels = tabulate<int>([&](Index n) { return noise(n / a) > 0; }, keys);
    const auto marks =
        tabulate<bool>([&](Index i, Index j) { return noise(i, j) > 1; }, keys, keys);
    expect_same_bits_when_hidden(
        [&](auto i, auto j) { return (i / a - j / b) % c == 0 || !(abs(i - j) > a); });
    expect_same_bits_when_hidden([&](auto i, auto j) {
      return where(i % b < a, j <= i - a, lookup(labels, j) != lookup(labels, i));
    });
    expect_same_bits_when_hidden([&](auto i, auto j) {
      return lookup(marks, i / a, j / b) && cos(0.01 * (i - j)) * exp(-0.001 * abs(i - j)) > 0.1;
    });
  }
}

TEST_F(Structure, RandomBiasesGiveTheSameResultWithNoHoisting) {
  for (int round = 0; round < 3; ++round) {
    const Index keys = some(300, 600);
    draw(some(65, keys), keys);
    const double a = random.real(), b = random.real();
    const auto table = tabulate<float>(noise, keys, keys);
    expect_near_when_hidden(
        [&](auto i, auto j) { return cos(a * (i - j)) * head - b * log(1 + abs(i - j)); });
    expect_near_when_hidden([&](auto i, auto j) {
      return lookup(table, i, j / 3) + sin(a * i) * (j % 7) - 0.25 * abs(i - j);
    });
  }
}

TEST_F(Structure, ADearDistanceMayIndexAMatrix) {
  draw(200, 300);
  const auto table = tabulate<float>(noise, 300, 8);
  expect_near_when_hidden(
      [&](auto i, auto j) { return lookup(table, i, cast<int>(log(1.5 + abs(i - j)))); });
}

TEST_F(Structure, ADearBiasIsWorkedOutAboutOnceForEachDistance) {
  draw(2000, 2000);
  output_of(Bias(call(Counted{&count}, q_pos - k_pos) * 1e-3 * head) | Softmax());
  EXPECT_GE(count, 2 * 3999);
  EXPECT_LE(count, 3 * 2 * 3999);  // threads may race
}

TEST_F(Structure, FarTilesAreSkippedWithTheSameBits) {
  const auto alibi = AlibiBias(vector_of({0.5F, 0.125F}));
  const auto squared = Bias(-1e-3 * (q_pos - k_pos) * (q_pos - k_pos));
  draw(1500, 1700);
  EXPECT_LT(expect_same_bits_when_skipping(alibi | CausalMask(), Softmax()), 0.6);
  EXPECT_LT(expect_same_bits_when_skipping(alibi, Softmax() | Dropout(0.5, 1)), 0.8);
  EXPECT_LT(expect_same_bits_when_skipping(SoftCap(5) | squared, Softmax()), 0.5);
  EXPECT_LT(expect_same_bits_when_skipping(alibi, Sigmoid()), 0.6);
  EXPECT_LT(expect_same_bits_when_skipping(alibi, Relu()), 0.4);
}

/// A position with no bounds rules out the loop for tiles that name one row of the table.
TEST_F(Structure, AClippedProjectionGivesTheSameBitsFarFromTheDiagonal) {
  draw(700, 900);
  const auto table = tabulate<float>(noise, 9, 8);
  const auto unbounded = clamp(call(FirstInteger{}, k_pos, k_pos), 0, 1 << 20);
  const auto bias = [&](auto j) {
    return Bias(
        authoring::query_product(named_table("Test", "table", table), clamp(j - q_pos, -4, 4) + 4));
  };
  EXPECT_TRUE(
      same_bits(output_of(bias(k_pos) | Softmax()), output_of(bias(unbounded) | Softmax())));
}

TEST_F(Structure, NoFarKeyThatCountsIsSkipped) {
  const auto alibi = AlibiBias(vector_of({0.25F}));
  for (const float size : {1e2F, 1e4F, 1e12F, 1e30F, static_cast<float>(infinity)}) {
    for (auto* operand : {&q, &k, &v}) {
      draw(900, 900, 1);
      for (int n = 0; n < 3; ++n) (*operand)(0, 0, some(0, 899), some(0, 7)) = size;
      expect_same_bits_when_skipping(alibi, Softmax());
    }
  }
  // The near values are 0 in one feature, so the least weight shows in it.
  draw(900, 900, 1);
  for (Index j = 200; j < 900; ++j) v(0, 0, j, 3) = 0;
  expect_same_bits_when_skipping(alibi, Softmax());
}

TEST_F(Structure, AWindowWithTheFirstTokensCostsLinearTime) {
  expect_linear_cost([](Index) { return CausalMask() | (SlidingWindow(64) || PrefixMask(4)); });
}

TEST_F(Structure, PackedDocumentsCostLinearTime) {
  expect_linear_cost([](Index tokens) {
    return DocumentMask(tabulate<int>([](Index n) { return n / 90; }, tokens)) | CausalMask();
  });
}

TEST_F(Structure, AlibiCostsLinearTime) {
  expect_linear_cost([](Index) { return AlibiBias(vector_of({1.F})); });
}

TEST_F(Structure, RowsWithNoKeysLeaveAlibiLinear) {
  expect_linear_cost([](Index) { return AlibiBias(vector_of({1.F})) | Mask(q_pos % 40 != 0); });
}

}  // namespace
}  // namespace heed::test
