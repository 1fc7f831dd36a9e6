#pragma once

// / and %. Integers round down, as Python's // and % do, and a divisor of 0 gives 0.

#include <cmath>
#include <concepts>
#include <cstdint>

#include "heed/dsl/expression.hpp"
#include "heed/dsl/ops/arithmetic.hpp"

namespace heed {
namespace detail {

/// a / b rounded down, for b other than 0, where it fits.
template <class T>
HEED_DETAIL_FUNCTION T floor_quotient(T a, T b) {
  if constexpr (sizeof(T) == 4 && !HEED_DETAIL_ON_DEVICE) {
    // CPUs have no vector integer division, and a fixed divisor's reciprocal leaves the loop. The
    // half keeps the quotient further from an integer than any rounding could move it.
    const double reciprocal = 1 / static_cast<double>(b);
    const double quotient = static_cast<double>(a) * reciprocal + abs(reciprocal) / 2;
    return static_cast<T>(quotient) - static_cast<T>(both(a != 0, (a ^ b) < 0));
  } else {
    const T quotient = a / b;
    return quotient - static_cast<T>(both(quotient * b != a, (a ^ b) < 0));
  }
}

struct Divide {
  static constexpr const char* name = "/";
  static constexpr int cost = 5;
  template <class T>
  static constexpr bool is_scalar = std::same_as<T, std::int64_t>;
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    if constexpr (std::integral<T>) {
      // Dividing by 0 or -1 can trap. In both cases the answer is the product.
      const bool traps = either(b == 0, b == -1);
      return select(traps, Multiply::value(a, b), floor_quotient(a, select(traps, T{1}, b)));
    } else {
      return a / b;
    }
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    // While the divisor keeps its sign, a quotient is extreme at a corner.
    if constexpr (std::integral<T>) {
      if (a.lo == lowest<T> && b.contains(-1)) return {lowest<T>, highest<T>, true};
      if (!b.contains(0)) return corners(false, a, b);
      Interval<T> result{};
      if (b.lo < 0) result = hull(result, corners<T>(false, a, {b.lo, -1}));
      if (b.hi > 0) result = hull(result, corners<T>(false, a, {1, b.hi}));
      return result;
    } else {
      if (b.contains(0)) return Interval<T>::everything();
      // A division by a power of two may become a product, and be fused into a later sum.
      return loosened(corners(may_be_nan(a) || may_be_nan(b), a, b), 1);
    }
  }

  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T a, T b) {
    return Index == 0 ? 1 / b : -(a / b) / b;
  }

 private:
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> corners(bool nan, Interval<T> a, Interval<T> b) {
    return spanning<T>(nan, value(a.lo, b.lo), value(a.lo, b.hi), value(a.hi, b.lo),
                       value(a.hi, b.hi));
  }
};

/// Has the sign of the divisor.
struct Remainder {
  static constexpr const char* name = "%";
  static constexpr int cost = 7;
  template <class T>
  static constexpr bool is_scalar = !std::same_as<T, std::int32_t>;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    if constexpr (std::integral<T>) {
      return select(b == 0, T{0}, Subtract::value(a, Multiply::value(Divide::value(a, b), b)));
    } else {
      const T rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    if constexpr (std::integral<T>) {
      // Within one period of a fixed divisor, the remainder rises with the dividend.
      if (b.lo == b.hi && Divide::value(a.lo, b.lo) == Divide::value(a.hi, b.lo)) {
        return {value(a.lo, b.lo), value(a.hi, b.lo)};
      }
      return {b.lo < 0 ? b.lo + 1 : 0, b.hi > 0 ? b.hi - 1 : 0};
    } else {
      const bool nan = may_be_nan(a) || may_be_nan(b) || may_be_infinite(a) || b.contains(0);
      return {min(b.lo, T{0}), max(b.hi, T{0}), nan};
    }
  }

  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T a, T b) {
    return Index == 0 ? 1 : (value(a, b) - a) / b;  // minus the number of periods
  }
};

}  // namespace detail

template <class A, class B>
  requires detail::Terms<A, B>
auto operator/(const A& a, const B& b) {
  return detail::arithmetic<detail::Divide>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator%(const A& a, const B& b) {
  return detail::arithmetic<detail::Remainder>(a, b);
}

}  // namespace heed
