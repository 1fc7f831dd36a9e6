#pragma once

// < <= > >= == and !=. With a NaN, only != holds.

#include <cstdint>

#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

/// Two sides that drift together compare alike at every position.
struct Comparison {
  static constexpr int drift(int a, int b) { return a == b ? 0 : uneven_drift; }
};

/// An order holds everywhere if it holds between the ends least in its favour, and somewhere only
/// if it holds between those most in its favour.
template <class Self>
struct Order : Comparison {
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<T> a, Interval<T> b) {
    const bool rising = Self::value(a.lo, b.hi);
    const bool falling = Self::value(a.hi, b.lo);
    return {rising && falling && !may_be_nan(a) && !may_be_nan(b), rising || falling};
  }
};

struct Less : Order<Less> {
  static constexpr const char* name = "<";
  template <class T>
  HEED_DETAIL_FUNCTION static bool value(T a, T b) {
    return a < b;
  }
};

struct LessEqual : Order<LessEqual> {
  static constexpr const char* name = "<=";
  template <class T>
  HEED_DETAIL_FUNCTION static bool value(T a, T b) {
    return a <= b;
  }
};

struct Greater : Order<Greater> {
  static constexpr const char* name = ">";
  template <class T>
  HEED_DETAIL_FUNCTION static bool value(T a, T b) {
    return a > b;
  }
};

struct GreaterEqual : Order<GreaterEqual> {
  static constexpr const char* name = ">=";
  template <class T>
  HEED_DETAIL_FUNCTION static bool value(T a, T b) {
    return a >= b;
  }
};

struct Equal : Comparison {
  static constexpr const char* name = "==";

  template <class T>
  HEED_DETAIL_FUNCTION static bool value(T a, T b) {
    return a == b;
  }

  /// Equal means both at most and at least.
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<T> a, Interval<T> b) {
    const Interval<bool> at_most = LessEqual::bounds(a, b);
    const Interval<bool> at_least = LessEqual::bounds(b, a);
    return {at_most.lo && at_least.lo, at_most.hi && at_least.hi};
  }
};

struct NotEqual : Comparison {
  static constexpr const char* name = "!=";

  template <class T>
  HEED_DETAIL_FUNCTION static bool value(T a, T b) {
    return a != b;
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<T> a, Interval<T> b) {
    const Interval<bool> equal = Equal::bounds(a, b);
    return {!equal.hi, !equal.lo};
  }
};

template <class Tree>
inline constexpr bool is_comparison = false;
template <class Op, class... Children>
inline constexpr bool is_comparison<Expression<Node<bool, Op, Children...>>> =
    std::derived_from<Op, Comparison>;

template <class Op, class A, class B>
auto compare(const A& a, const B& b) {
  // Two conditions may be tested for equality, and a table of bool against a number.
  constexpr bool of_conditions = is_among<Op, Equal, NotEqual> && Condition<A> && Condition<B>;
  static_assert(of_conditions || (!is_comparison<A> && !is_comparison<B>),
                "heed: comparisons do not chain; write a < b && b < c in place of a < b < c.");
  return operation<bool, Common<std::int32_t, TypeOf<A>, TypeOf<B>>>(Op{}, a, b);
}

}  // namespace detail

template <class A, class B>
  requires detail::Terms<A, B>
auto operator<(const A& a, const B& b) {
  return detail::compare<detail::Less>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator<=(const A& a, const B& b) {
  return detail::compare<detail::LessEqual>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator>(const A& a, const B& b) {
  return detail::compare<detail::Greater>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator>=(const A& a, const B& b) {
  return detail::compare<detail::GreaterEqual>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator==(const A& a, const B& b) {
  return detail::compare<detail::Equal>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator!=(const A& a, const B& b) {
  return detail::compare<detail::NotEqual>(a, b);
}

}  // namespace heed
