// Every operation's rule, alone and in random expressions, against central differences; and the
// sums that tables' gradients go through.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <heed/heed.hpp>
#include <limits>
#include <vector>

#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

struct Cube {
  KOKKOS_FUNCTION static double value(double x) { return x * x * x; }
  KOKKOS_FUNCTION static double derivative(double x) { return 3 * x * x; }
};

struct Hypot {
  KOKKOS_FUNCTION static double value(double x, double y) { return std::sqrt(x * x + y * y); }
  KOKKOS_FUNCTION static Kokkos::Array<double, 2> derivative(double x, double y) {
    return {x / value(x, y), y / value(x, y)};
  }
};

constexpr int operations = 24;

/// The operation numbered `chosen`. The others are evaluated too, and some give NaN. The sum is
/// balanced, as the time to compile a look-up's derivative grows with its depth in the tree.
auto layer(int chosen, const auto& x, const auto& y) {
  const auto one = [&](int number, const auto& result) {
    return where(0 * head + number == chosen, result, 0.0);
  };
  const auto four = [&](int first, const auto& a, const auto& b, const auto& c, const auto& d) {
    return (one(first, a) + one(first + 1, b)) + (one(first + 2, c) + one(first + 3, d));
  };
  return four(0, x + y, x - y, x * y, x / y) + four(4, x % y, -x, abs(x), min(x, y)) +
         four(8, max(x, y), clamp(x, y, 0.5), clamp(y, -0.5, x), where(x > 0, x, y)) +
         (four(12, floor(4 * x), sqrt(x), exp(x), log(x)) +
          four(16, tanh(x), sigmoid(x), sin(x), cos(x)) +
          four(20, cast<double>(x), cast<int>(3 * x) * x, call(Cube{}, x), call(Hypot{}, x, y)));
}

TEST(Rules, HoldInRandomExpressions) {
  const auto table = tabulate<double>([](Index) { return 0; }, 2);
  const auto learned = with_grad(table, tabulate<double>([](Index) { return 0; }, 2));
  Random random(1);
  std::array<int, operations> checked{};
  for (int trial = 0; trial < 20 * operations; ++trial) {
    const int first = trial % operations;
    const int second = static_cast<int>(random.between(0, operations - 1));
    const auto stages = Modify(layer(first, score, lookup(learned, head))) |
                        Modify(layer(second, score, lookup(learned, head + 1)));
    const auto fused = detail::fuse<double>(stages);
    auto derived = detail::differentiate(fused, {});

    std::array<double, 3> inputs{2 * random.real(), 2 * random.real(), 2 * random.real()};
    const auto point = [&](const std::array<double, 3>& at) {
      table(0) = at[0];
      table(1) = at[1];
      return detail::Point<double>{{}, at[2]};
    };
    if (!(std::abs(value_of(fused.score, point(inputs))) < 100)) continue;
    std::array<double, 3> slopes{0, 0, detail::times(derived.of_score, point(inputs), 1.0)};
    detail::change_each_read(derived.tables, [&](auto& read, std::size_t) {
      read.entry.op = {{1, 1, 1, 2}, {0, 0, 0, 1}};
      slopes[value_of(read.entry, point(inputs))] += detail::times(read.factor, point(inputs), 1.0);
    });
    for (std::size_t n = 0; n < inputs.size(); ++n) {
      const auto moved = [&](double by) {
        auto at = inputs;
        at[n] += by;
        return value_of(fused.score, point(at));
      };
      const double expected = (moved(1e-7) - moved(-1e-7)) / 2e-7;
      if (std::isnan(expected)) continue;  // at the edge of a domain
      EXPECT_NEAR(slopes[n], expected, 1e-5 * (1 + std::abs(expected)))
          << "input " << n << " of " << first << " and then " << second;
    }
    ++checked[first];
  }
  for (const int count : checked) EXPECT_GE(count, 4);
}

/// In `layer`, each of these would cost a second to compile.
TEST(Rules, HoldForPowersAndSmoothSteps) {
  const auto expect_slope = [](const auto& expression, double least, double most) {
    const auto tree = detail::lower<double>(detail::tree_of(expression));
    const auto derivative = detail::derivative_in_score<double>(tree);
    const auto at = [](double x) { return detail::Point<double>{{}, x}; };
    Random random(1);
    for (int trial = 0; trial < 50; ++trial) {
      const double x = least + (most - least) * std::abs(random.real());
      const double expected = (value_of(tree, at(x + 1e-6)) - value_of(tree, at(x - 1e-6))) / 2e-6;
      ASSERT_NEAR(value_of(derivative, at(x)), expected, 1e-6 * (1 + std::abs(expected)))
          << to_string(expression) << " at " << x;
    }
  };
  expect_slope(pow(score, 3), -2, 2);
  expect_slope(pow(score, 1 - score), 0.1, 3);
  expect_slope(exp2(score), -3, 3);
  expect_slope(log2(score), 0.1, 3);
  expect_slope(log1p(score), -0.9, 3);
  expect_slope(erf(score), -3, 3);
  expect_slope(softplus(score), -30, 30);
}

TEST(Rules, AreThoseOfPyTorchAtKinksAndCasts) {
  const auto slope = [](const auto& expression, float x) {
    const auto stages = detail::pipeline_of(Modify(expression));
    return detail::times(detail::differentiate(detail::fuse<float>(stages), {}).of_score,
                         detail::Point<float>{{}, x}, 1.F);
  };
  EXPECT_EQ(slope(max(score, 0), 0), 0);
  EXPECT_EQ(slope(abs(score), 0), 0);
  EXPECT_EQ(slope(clamp(score, -1, 1), 1), 1);
  EXPECT_EQ(slope(cast<bfloat16>(score), 0.3F), 1);
  EXPECT_EQ(slope(sqrt(max(score, 0)), -1), 0);
  EXPECT_EQ(slope(pow(score, 0), 0), 0);
  EXPECT_EQ(slope(pow(0, score), 2), 0);
}

template <class Real>
double exact_sum(const std::vector<Real>& terms) {
  std::array<std::int64_t, detail::ExactSum<Real>::words> words{};
  for (const Real term : terms) detail::ExactSum<Real>::add(words.data(), term);
  return detail::ExactSum<Real>::value(words.data());
}

TEST(ExactSum, LosesNothingOverTheWholeRange) {
  constexpr float most = std::numeric_limits<float>::max();
  constexpr float least = std::numeric_limits<float>::denorm_min();
  EXPECT_EQ(exact_sum<float>({most, least, 0.1F, -most, -0.1F}), least);
  EXPECT_EQ(exact_sum<float>({most, most}), 2.0 * most);
  EXPECT_EQ(exact_sum<double>({1e308, 5e-324, -1e308}), 5e-324);
  EXPECT_EQ(exact_sum<double>({1, -infinity}), -infinity);
  EXPECT_TRUE(std::isnan(exact_sum<double>({infinity, -infinity})));
  EXPECT_TRUE(std::isnan(exact_sum<double>({1, not_a_number})));
  Random random(1);
  for (int power = -1070; power < 1020; ++power) {
    const double x = std::ldexp(random.real(), power);
    ASSERT_EQ(exact_sum<double>({x}), x);
  }
}

}  // namespace
}  // namespace heed::test
