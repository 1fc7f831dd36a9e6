// Bounds against brute force: each operation alone on awkward values, then random trees.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <random>
#include <utility>
#include <vector>

#include "dsl/evaluation.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::test {
namespace {

using namespace placeholders;
using namespace detail;

template <class T>
std::vector<T> awkward_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{Limits::lowest(), -46341, -7, -2, -1, 0, 1, 2, 3, 90, 46341, Limits::max()};
  if constexpr (std::floating_point<T>) {
    values.insert(values.end(), {-Limits::infinity(), -0.5, -0.0, Limits::denorm_min(), 0.1, 1.5,
                                 0x1p31, Limits::infinity()});
  } else {
    values.insert(values.end(), {Limits::min() + 1, Limits::max() - 1});
  }
  std::ranges::sort(values);
  return values;
}

/// An interval, and some of the values that it allows.
template <class T>
struct Sample {
  Interval<T> bounds;
  std::vector<T> members;
};

template <class T>
std::vector<Sample<T>> samples() {
  const std::vector<T> values = awkward_values<T>();
  std::vector<Sample<T>> all;
  for (auto lo = values.begin(); lo != values.end(); ++lo) {
    for (auto hi = lo; hi != values.end(); ++hi) all.push_back({{*lo, *hi}, {lo, hi + 1}});
    if constexpr (std::floating_point<T>) all.push_back({{*lo, *lo, true}, {*lo, not_a_number<T>}});
  }
  return all;
}

template <class Op, class T>
void expect_sound_unary() {
  for (const auto& [bounds, members] : samples<T>()) {
    for (const T x : members) {
      ASSERT_TRUE(holds(Op::bounds(bounds), Op::value(x)))
          << testing::internal::GetTypeName<Op>() << " of " << x << " in " << bounds.lo << ", "
          << bounds.hi;
    }
  }
}

template <class Op, class T>
void expect_sound_binary() {
  const auto all = samples<T>();
  for (const Sample<T>& a : all) {
    for (const Sample<T>& b : all) {
      const auto bounds = Op::bounds(a.bounds, b.bounds);
      // Pointers, as iterators would take most of the time of this unoptimised loop.
      const T* const first = b.members.data();
      const T* const last = first + b.members.size();
      for (const T x : a.members) {
        for (const T* y = first; y != last; ++y) {
          if (holds(bounds, Op::value(x, *y))) continue;
          FAIL() << x << ' ' << Op::name << ' ' << *y << " in " << a.bounds.lo << ", "
                 << a.bounds.hi << " and " << b.bounds.lo << ", " << b.bounds.hi;
        }
      }
    }
  }
}

template <class T, class... Ops>
void expect_sound_unaries() {
  (expect_sound_unary<Ops, T>(), ...);
}

template <class T, class... Ops>
void expect_sound_binaries() {
  (expect_sound_binary<Ops, T>(), ...);
}

template <class T>
class OperationBounds : public testing::Test {};
using NumberTypes = testing::Types<std::int32_t, std::int64_t, float, double>;
TYPED_TEST_SUITE(OperationBounds, NumberTypes, );

TYPED_TEST(OperationBounds, HoldEveryValue) {
  using T = TypeParam;
  expect_sound_binaries<T, Add, Subtract, Multiply, Divide, Remainder, Min, Max, Less, LessEqual,
                        Greater, GreaterEqual, Equal, NotEqual>();
  expect_sound_unaries<T, Negate, Abs, Convert<T, bool>, Convert<T, std::int32_t>,
                       Convert<T, std::int64_t>, Convert<T, float>, Convert<T, double>>();
  if constexpr (std::floating_point<T>) {
    expect_sound_unaries<T, Floor, Sqrt, Exp, Log, Tanh, Logistic, Sin, Cos, Exp2, Log2, Log1p,
                         Softplus, Erf, RoundTo<float16>, RoundTo<bfloat16>>();
  } else {
    expect_sound_binaries<T, BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight>();
  }
  // Unoptimised, the float form would take seconds. It has random intervals, below.
  if constexpr (std::same_as<T, double>) expect_sound_binary<Power, T>();
}

/// The least and the greatest value of an operation, at the multiples of `step` in two intervals.
template <class Op, class T>
Interval<T> extremes(Interval<T> a, Interval<T> b, T step = 1) {
  Interval<T> found{highest<T>, lowest<T>};
  for (int i = 0; a.lo + i * step <= a.hi; ++i) {
    for (int j = 0; b.lo + j * step <= b.hi; ++j) {
      const T value = Op::value(a.lo + i * step, b.lo + j * step);
      found = is_nan(value) ? Interval<T>{found.lo, found.hi, true} : hull(found, {value, value});
    }
  }
  return found;
}

template <class Op, class T>
void expect_bounds(T reach_of_a, T reach_of_b, bool exact = true) {
  std::mt19937 engine;
  const auto some = [&](T reach) {
    const T lo = std::uniform_int_distribution<T>(-reach, reach)(engine);
    return Interval<T>{lo, lo + std::uniform_int_distribution<T>(0, 12)(engine)};
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const Interval<T> a = some(trial % 2 == 0 ? 20 : reach_of_a);
    const Interval<T> b = some(trial % 4 < 2 ? 8 : reach_of_b);
    const Interval<T> found = Op::bounds(a, b);
    const Interval<T> expected = extremes<Op>(a, b);
    ASSERT_TRUE(exact ? found.lo == expected.lo && found.hi == expected.hi
                      : found.lo <= expected.lo && found.hi >= expected.hi)
        << a.lo << ", " << a.hi << ' ' << Op::name << ' ' << b.lo << ", " << b.hi;
  }
}

TEST(BitwiseBounds, HoldAndAreExactButForXor) {
  constexpr std::int64_t far = std::int64_t{1} << 62;
  expect_bounds<BitAnd>(far, far);
  expect_bounds<BitOr>(1 << 30, 300);
  expect_bounds<BitXor>(300, 300, false);
  expect_bounds<ShiftLeft>(300, 10);
  expect_bounds<ShiftRight, std::int64_t>(far, 70);
}

TEST(PowerBounds, HoldInFloatAndAreTightForAFixedExponent) {
  std::mt19937 engine;
  const auto halves = [&](int least, int most) {
    return 0.5F * static_cast<float>(std::uniform_int_distribution(least, most)(engine));
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const float base = halves(-8, 8);
    const float exponent = halves(-8, 8);
    const Interval<float> a{base, base + halves(0, 6)};
    const Interval<float> b{exponent, exponent + (trial % 2 == 0 ? 0 : halves(1, 4))};
    const Interval<float> found = Power::bounds(a, b);
    const Interval<float> expected = extremes<Power>(a, b, 0.5F);
    ASSERT_TRUE(found.lo <= expected.lo && found.hi >= expected.hi &&
                found.irregular >= expected.irregular)
        << a.lo << ", " << a.hi << " to " << b.lo << ", " << b.hi;
    if (b.lo == b.hi && b.lo > 0 && !expected.irregular) {
      ASSERT_NEAR(found.lo, expected.lo, 1e-5 * (1 + std::abs(expected.lo)));
      ASSERT_NEAR(found.hi, expected.hi, 1e-5 * (1 + std::abs(expected.hi)));
    }
  }
}

/// Trees whose shape is drawn at compile time from a seed, and whose numbers are drawn at run time.
class Grower {
 public:
  Grower() {
    for (std::size_t i = 0; i < runs_.size(); ++i) runs_.data()[i] = static_cast<int>(i / 5) - 3;
    for (std::size_t i = 0; i < reals_.size(); ++i) reals_.data()[i] = real();
  }

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(engine_); }

  template <std::uint64_t Seed, int Depth>
  auto number() {
    constexpr auto pick = mix(Seed) % (Depth == 0 ? 8 : 16);
    if constexpr (Depth == 0) {
      return std::get<pick>(std::tuple(q_pos, k_pos, q_pos - k_pos, k_index + between(-9, 9),
                                       head * real(), score, lookup(runs_, k_pos),
                                       lookup(reals_, head, q_index)));
    } else {
      const auto a = number<mix(Seed + 1), Depth - 1>();
      const auto b = [&]<class = void>() { return number<mix(Seed + 2), Depth - 1>(); };
      // clang-format off
      if constexpr (pick == 0) return a + b();
      else if constexpr (pick == 1) return a - b();
      else if constexpr (pick == 2) return a * b();
      else if constexpr (pick == 3) return a / b();
      else if constexpr (pick == 4) return a % b();
      else if constexpr (pick == 5) return a / between(-6, 6);
      else if constexpr (pick == 6) return a % std::int64_t{between(-6, 6)};
      else if constexpr (pick == 7) return abs(-a);
      else if constexpr (pick == 8) return clamp(a, between(-9, 3), b());
      else if constexpr (pick == 9) return where(condition<mix(Seed + 3), Depth - 1>(), a, b());
      else if constexpr (pick == 10) return cast<int>(floor(a * real()));
      else if constexpr (pick == 11) return log(a) + sqrt(b());
      else if constexpr (pick == 12) return exp(a) * tanh(b());
      else if constexpr (pick == 13) return sin(a * real()) - cos(b());
      else if constexpr (pick == 14) return max(sigmoid(a), real());
      else return lookup(runs_, cast<int>(a));
      // clang-format on
    }
  }

  template <std::uint64_t Seed, int Depth>
  auto condition() {
    constexpr auto pick = mix(Seed) % 4;
    const auto a = number<mix(Seed + 1), Depth>();
    // clang-format off
    if constexpr (pick == 0) return a < between(-9, 9);
    else if constexpr (pick == 1) return a == between(-2, 2) || q_pos < k_pos;
    else if constexpr (pick == 2) return !(a >= k_pos);
    else return a != head && k_pos > between(-9, 9);
    // clang-format on
  }

 private:
  static constexpr std::uint64_t mix(std::uint64_t x) {
    return (x * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019) >> 17;
  }

  double real() { return std::uniform_real_distribution(-2.0, 2.0)(engine_); }

  std::mt19937 engine_;
  Kokkos::View<int*, Kokkos::HostSpace> runs_{"runs", 40};
  Kokkos::View<double**, Kokkos::HostSpace> reals_{"reals", 3, 20};
};

/// The number of values in a random region that escape their bounds.
int escapes(Grower& grower, FunctionRef<bool(const Box<float>&, const Point<float>&)> bounded) {
  const auto range = [&](int most) {
    const int begin = grower.between(0, 24);
    return Range{begin, begin + grower.between(1, most)};
  };
  Region region = region_of(range(6), range(6));
  region.heads = {grower.between(0, 1), grower.between(2, 3)};
  region.query_offset = grower.between(-12, 12);
  region.key_offset = grower.between(-12, 12);
  Box<float> box = region.box<float>();
  box.score = {-1.5F, 0.25F * static_cast<float>(grower.between(-6, 9))};

  int count = 0;
  for (; !region.heads.empty(); ++region.heads.begin) {
    for (std::int64_t pair = 0; pair < region.queries.size() * region.keys.size(); ++pair) {
      Point<float> at = region.point<float>(region.queries.begin + pair / region.keys.size(),
                                            region.keys.begin + pair % region.keys.size());
      for (const float x : {box.score.lo, (box.score.lo + box.score.hi) / 2, box.score.hi}) {
        at.score = x;
        count += static_cast<int>(!bounded(box, at));
      }
    }
  }
  return count;
}

template <std::uint64_t Seed>
void expect_sound_tree(Grower& grower) {
  for (int trial = 0; trial < 100; ++trial) {
    const auto expression = [&] {
      if constexpr (Seed % 3 == 0) {
        return grower.condition<Seed, 2>();
      } else {
        return grower.number<Seed, 3>();
      }
    }();
    const auto tree = lowered(expression);
    const auto bounded = [&](const Box<float>& box, const Point<float>& at) {
      return holds(bounds_of(tree, box), value_of(tree, at));
    };
    ASSERT_EQ(escapes(grower, bounded), 0) << to_string(expression);
  }
}

TEST(TreeBounds, HoldEveryValueOfRandomTrees) {
  Grower grower;
  [&]<std::size_t... Seeds>(std::index_sequence<Seeds...>) {
    (expect_sound_tree<Seeds>(grower), ...);
  }(std::make_index_sequence<24>{});
}

TEST(TreeBounds, AreExactForATableWithOrWithoutPyramids) {
  Grower grower;
  const Kokkos::View<int**, Kokkos::LayoutLeft, Kokkos::HostSpace> table("table", 3, 9001);
  for (std::size_t i = 0; i < table.size(); ++i)
    table.data()[i] = grower.between(-1'000'000, 1'000'000);
  const auto read = lookup(table, q_pos, k_pos);
  const auto scanned = lowered(read);
  auto summarised = scanned;
  std::vector<Interval<int>> pyramids(3 * static_cast<std::size_t>(min_max_tree_size(9001)));
  summarised.op.min_max_trees = pyramids.data();
  for (const std::int64_t size : {563, 36, 3}) {
    for (std::int64_t i = 0; i < 3 * size; ++i) summarised.op.summarise(i / size, size, i % size);
  }

  for (int trial = 0; trial < 1000; ++trial) {
    const int begin = grower.between(0, 9000);
    const Range keys{begin, std::min(begin + grower.between(1, 1 << (trial % 15)), 9001)};
    const Range lines{trial % 3, grower.between(trial % 3 + 1, 3)};
    std::pair expected{highest<int>, lowest<int>};
    for (std::int64_t i = 0; i < lines.size() * keys.size(); ++i) {
      const int entry = table(lines.begin + i / keys.size(), keys.begin + i % keys.size());
      expected = {std::min(expected.first, entry), std::max(expected.second, entry)};
    }
    for (const auto& tree : {scanned, summarised}) {
      const Interval<int> found = bounds_of(tree, region_of(lines, keys).box<float>());
      ASSERT_EQ(std::pair(found.lo, found.hi), expected);
    }
  }
}

TEST(TreeBounds, AreThoseOfWholeSquaresForASquaredTable) {
  Grower grower;
  constexpr int rows = 70, columns = 700;
  const Kokkos::View<int***, Kokkos::LayoutRight, Kokkos::HostSpace> table("table", 2, rows,
                                                                           columns);
  for (int n = 0; n < 2000; ++n)
    table.data()[grower.between(0, 2 * rows * columns - 1)] = grower.between(-999, 999);
  auto tree = lowered(lookup(table, head + 1, q_pos, k_pos));
  std::vector<Interval<int>> pyramids(10 * static_cast<std::size_t>(min_max_tree_size(columns)));
  tree.op.min_max_trees = pyramids.data();
  tree.op.squared = true;
  for (const std::int64_t size : {44, 3}) {
    for (std::int64_t i = 0; i < 10 * size; ++i) tree.op.summarise(i / size, size, i % size);
  }

  for (int trial = 0; trial < 300; ++trial) {
    const auto some = [&](int extent) {
      const int begin = grower.between(0, extent - 1);
      return Range{begin, std::min(begin + grower.between(1, 1 << (trial % 11)), extent)};
    };
    const Range lines = some(rows);
    const Range keys = some(columns);
    std::pair expected{highest<int>, lowest<int>};
    for (int n = 0; n < rows * columns; ++n) {
      const auto touches = [](Range range, int at) {
        return range.begin / 16 <= at / 16 && at / 16 <= (range.end - 1) / 16;
      };
      if (!touches(lines, n / columns) || !touches(keys, n % columns)) continue;
      const int entry = table(1, n / columns, n % columns);
      expected = {std::min(expected.first, entry), std::max(expected.second, entry)};
    }
    const Interval<int> found = bounds_of(tree, region_of(lines, keys).box<float>());
    ASSERT_EQ(std::pair(found.lo, found.hi), expected);
  }
}

}  // namespace
}  // namespace heed::test
