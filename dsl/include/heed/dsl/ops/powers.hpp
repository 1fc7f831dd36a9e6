#pragma once

// pow, exp2, log2 and log1p. An integer argument is converted first.

#include <numbers>

#include "heed/dsl/ops/elementary.hpp"

namespace heed {
namespace detail {

struct Power : Elementary {
  static constexpr const char* name = "pow";
  static constexpr int cost = 60;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T base, T exponent) {
    return math::pow(base, exponent);
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> base, Interval<T> exponent) {
    const T lo = exponent.lo;
    const bool is_fixed = lo == exponent.hi;
    const bool is_whole = is_fixed && math::floor(lo) == lo;
    const bool is_odd = is_whole && math::floor(lo / 2) != lo / 2;
    const bool nan = may_be_nan(base) || may_be_nan(exponent) || (base.lo < 0 && !is_whole);
    if (is_odd && lo > 0) return corners(nan, base, exponent);
    const T nearest = base.contains(0) ? 0 : min(abs(base.lo), abs(base.hi));
    const Interval<T> size = corners<T>(nan, {nearest, max(abs(base.lo), abs(base.hi))}, exponent);
    // Only an odd exponent gives a negative result. An end of 0 may be -0, and so give -inf.
    const bool has_sign = (is_odd || !is_fixed) && (base.lo < 0 || (base.lo == 0 && lo <= -1));
    return {has_sign ? -size.hi : max(size.lo, T{0}), size.hi, nan};
  }

  /// As in PyTorch, 0 where the formula would multiply 0 by infinity.
  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T base, T exponent) {
    if constexpr (Index == 0) {
      return select<T>(exponent == 0, 0, exponent * value(base, exponent - 1));
    } else {
      return select<T>(both(base == 0, exponent >= 0), 0, value(base, exponent) * math::log(base));
    }
  }

 private:
  /// Bounds where the power is monotonic in each argument.
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> corners(bool nan, Interval<T> base,
                                                  Interval<T> exponent) {
    return loosened(spanning<T>(nan, value(base.lo, exponent.lo), value(base.lo, exponent.hi),
                                value(base.hi, exponent.lo), value(base.hi, exponent.hi)),
                    elementary_slack);
  }
};

struct Exp2 : Elementary {
  static constexpr const char* name = "exp2";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::exp2(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Exp2, T>(x, 0, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return std::numbers::ln2_v<T> * value(x);
  }
};

struct Log2 : Elementary {
  static constexpr const char* name = "log2";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::log2(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Log2, T>(nonnegative(x), lowest<T>, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return std::numbers::log2e_v<T> / x;
  }
};

struct Log1p : Elementary {
  static constexpr const char* name = "log1p";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::log1p(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    const Interval<T> domain{max(x.lo, T{-1}), max(x.hi, T{-1}), x.irregular || x.lo < -1};
    return rising<Log1p, T>(domain, lowest<T>, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return 1 / (1 + x);
  }
};

}  // namespace detail

/// A negative base needs a whole exponent, and otherwise gives NaN.
template <class Base, class Exponent>
  requires detail::Terms<Base, Exponent>
auto pow(const Base& base, const Exponent& exponent) {
  using T = detail::Common<detail::Accumulator, detail::TypeOf<Base>, detail::TypeOf<Exponent>>;
  return detail::operation<T, T>(detail::Power{}, base, exponent);
}

template <class Tree>
auto exp2(const Expression<Tree>& x) {
  return detail::elementary<detail::Exp2>(x);
}

/// Exact at powers of two, which `log(x) / log(2)` is not.
template <class Tree>
auto log2(const Expression<Tree>& x) {
  return detail::elementary<detail::Log2>(x);
}

/// `log(1 + x)`, which keeps the digits of a small x.
template <class Tree>
auto log1p(const Expression<Tree>& x) {
  return detail::elementary<detail::Log1p>(x);
}

}  // namespace heed
