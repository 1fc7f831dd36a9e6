#pragma once

// + - * and abs.

#include <concepts>

#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

struct Add {
  static constexpr const char* name = "+";
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return static_cast<T>(modular(a) + modular(b));
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    // Opposite infinities sum to NaN.
    const bool nan = may_be_nan(a) || may_be_nan(b) || (may_be_infinite(a) && may_be_infinite(b));
    return spanning<T>(nan, wider(a.lo) + b.lo, wider(a.hi) + b.hi);
  }

  template <int, class T>
  HEED_DETAIL_FUNCTION static One derivative(T, T) {
    return {};
  }

  static constexpr int drift(int a, int b) { return a + b; }
};

struct Subtract {
  static constexpr const char* name = "-";
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return static_cast<T>(modular(a) - modular(b));
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    // Like infinities differ by NaN.
    const bool nan = may_be_nan(a) || may_be_nan(b) || (may_be_infinite(a) && may_be_infinite(b));
    return spanning<T>(nan, wider(a.lo) - b.hi, wider(a.hi) - b.lo);
  }

  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T, T) {
    return Index == 0 ? 1 : -1;
  }

  static constexpr int drift(int a, int b) { return a - b; }
};

struct Multiply {
  static constexpr const char* name = "*";
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return static_cast<T>(modular(a) * modular(b));
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    const bool nan = may_be_nan(a) || may_be_nan(b) || (may_be_infinite(a) && b.contains(0)) ||
                     (may_be_infinite(b) && a.contains(0));
    // A product is extreme at a corner. The compiler may fuse it, unrounded, into a later sum.
    return loosened(spanning<T>(nan, wider(a.lo) * b.lo, wider(a.lo) * b.hi, wider(a.hi) * b.lo,
                                wider(a.hi) * b.hi),
                    1);
  }

  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T a, T b) {
    return Index == 0 ? b : a;
  }
};

struct Negate {
  static constexpr const char* name = "-";
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return static_cast<T>(-modular(x));
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return spanning<T>(may_be_nan(x), -wider(x.hi), -wider(x.lo));
  }

  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T) {
    return -1;
  }

  static constexpr int drift(int x) { return -x; }
};

struct Abs {
  static constexpr const char* name = "abs";
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    if constexpr (std::integral<T>) {
      return x < 0 ? Negate::value(x) : x;
    } else {
      return abs(x);
    }
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    // Least at the point nearest to zero, and greatest at the end farthest from it.
    const auto nearest = max(max(wider(x.lo), -wider(x.hi)), Wider<T>{0});
    return spanning<T>(may_be_nan(x), nearest, max(-wider(x.lo), wider(x.hi)));
  }

  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return select<T>(x == 0, 0, with_sign_of(x, T{1}));
  }
};

}  // namespace detail

template <class A, class B>
  requires detail::Terms<A, B>
auto operator+(const A& a, const B& b) {
  return detail::arithmetic<detail::Add>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator-(const A& a, const B& b) {
  return detail::arithmetic<detail::Subtract>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator*(const A& a, const B& b) {
  return detail::arithmetic<detail::Multiply>(a, b);
}

template <class Tree>
auto operator+(const Expression<Tree>& x) {
  return x;
}

template <class Tree>
auto operator-(const Expression<Tree>& x) {
  return detail::arithmetic<detail::Negate>(x);
}

template <class Tree>
auto abs(const Expression<Tree>& x) {
  return detail::arithmetic<detail::Abs>(x);
}

}  // namespace heed
