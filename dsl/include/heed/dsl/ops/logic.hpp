#pragma once

// && || ! and where. All operands are evaluated; none can trap.

#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

struct And {
  static constexpr const char* name = "&&";
  HEED_DETAIL_FUNCTION static bool value(bool a, bool b) { return both(a, b); }
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<bool> a, Interval<bool> b) {
    return {a.lo && b.lo, a.hi && b.hi};
  }
};

struct Or {
  static constexpr const char* name = "||";
  HEED_DETAIL_FUNCTION static bool value(bool a, bool b) { return either(a, b); }
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<bool> a, Interval<bool> b) {
    return {a.lo || b.lo, a.hi || b.hi};
  }
};

struct Not {
  static constexpr const char* name = "!";
  HEED_DETAIL_FUNCTION static bool value(bool x) { return !x; }
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<bool> x) { return {!x.hi, !x.lo}; }
};

struct Where {
  static constexpr const char* name = "where";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(bool condition, T a, T b) {
    return select(condition, a, b);
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<bool> condition, Interval<T> a,
                                                 Interval<T> b) {
    if (condition.lo) return a;
    return condition.hi ? hull(a, b) : b;
  }

  template <int Index, class T>
  HEED_DETAIL_FUNCTION static T derivative(bool condition, T, T) {
    return select<T>(condition == (Index == 1), 1, 0);
  }

  static constexpr int drift(int condition, int a, int b) {
    return condition == 0 && a == b ? a : uneven_drift;
  }
};

template <class Op, class... Ts>
auto logical(const Ts&... terms) {
  static_assert((Condition<Ts> && ...),
                "heed: &&, || and ! take conditions; compare a number first, as in x != 0.");
  return operation<bool, bool>(Op{}, terms...);
}

}  // namespace detail

template <class A, class B>
  requires detail::Terms<A, B>
auto operator&&(const A& a, const B& b) {
  return detail::logical<detail::And>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator||(const A& a, const B& b) {
  return detail::logical<detail::Or>(a, b);
}

template <class Tree>
auto operator!(const Expression<Tree>& x) {
  return detail::logical<detail::Not>(x);
}

/// `a` where the condition holds and `b` elsewhere. What the other one is, even NaN, has no effect.
template <class C, class A, class B>
  requires detail::Terms<C, A, B>
auto where(const C& condition, const A& a, const B& b) {
  using detail::convert, detail::tree_of;
  static_assert(detail::Condition<C>,
                "heed: where takes a condition first; compare a number, as in x != 0.");
  using T = detail::Common<detail::TypeOf<A>, detail::TypeOf<B>>;
  return Expression(detail::make_node<T>(detail::Where{}, convert<bool>(tree_of(condition)),
                                         convert<T>(tree_of(a)), convert<T>(tree_of(b))));
}

}  // namespace heed
