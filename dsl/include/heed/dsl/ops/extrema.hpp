#pragma once

// min, max and clamp. A NaN in any argument is the result, as in NumPy and PyTorch.

#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

/// Both extrema rise with each argument, and follow two that drift together.
template <class Self>
struct Extremum {
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    return {Self::value(a.lo, b.lo), Self::value(a.hi, b.hi), may_be_nan(a) || may_be_nan(b)};
  }

  /// A tie goes to the second, so `max(x, 0)` has the derivative of PyTorch's relu.
  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T a, T b) {
    return select<T>((Self::value(a, b) == b) == (Index == 1), 1, 0);
  }

  static constexpr int drift(int a, int b) { return a == b ? a : uneven_drift; }
};

struct Min : Extremum<Min> {
  static constexpr const char* name = "min";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    if constexpr (std::integral<T>) {
      return min(a, b);
    } else {
      return select(either(b < a, is_nan(b)), b, a);
    }
  }
};

struct Max : Extremum<Max> {
  static constexpr const char* name = "max";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    if constexpr (std::integral<T>) {
      return max(a, b);
    } else {
      return select(either(a < b, is_nan(b)), b, a);
    }
  }
};

struct Clamp {
  static constexpr const char* name = "clamp";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x, T low, T high) {
    return Min::value(Max::value(x, low), high);
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x, Interval<T> low, Interval<T> high) {
    return Min::bounds(Max::bounds(x, low), high);
  }

  /// A tie goes to x.
  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x, T low, T high) {
    const int chosen = select(Max::value(x, low) > high, 2, select(x < low, 1, 0));
    return select<T>(chosen == Index, 1, 0);
  }

  static constexpr int drift(int x, int low, int high) {
    return Min::drift(Max::drift(x, low), high);
  }
};

}  // namespace detail

template <class A, class B>
  requires detail::Terms<A, B>
auto min(const A& a, const B& b) {
  return detail::arithmetic<detail::Min>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto max(const A& a, const B& b) {
  return detail::arithmetic<detail::Max>(a, b);
}

/// `min(max(x, low), high)`
template <class X, class Low, class High>
  requires detail::Terms<X, Low, High>
auto clamp(const X& x, const Low& low, const High& high) {
  return detail::arithmetic<detail::Clamp>(x, low, high);
}

// For arguments of one type, Kokkos's and the standard library's functions would be the better
// match, and argument-dependent lookup finds them through a View. These are better still.

template <class Tree>
auto min(const Expression<Tree>& a, const Expression<Tree>& b) {
  return detail::arithmetic<detail::Min>(a, b);
}

template <class Tree>
auto max(const Expression<Tree>& a, const Expression<Tree>& b) {
  return detail::arithmetic<detail::Max>(a, b);
}

template <class Tree>
auto clamp(const Expression<Tree>& x, const Expression<Tree>& low, const Expression<Tree>& high) {
  return detail::arithmetic<detail::Clamp>(x, low, high);
}

}  // namespace heed
