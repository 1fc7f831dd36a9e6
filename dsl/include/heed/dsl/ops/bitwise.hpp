#pragma once

// & | ^ ~ << and >>, on integers in two's complement. As in PyTorch, a shift by a negative count
// shifts every bit out.

#include <concepts>

#include "heed/dsl/expression.hpp"
#include "heed/dsl/ops/arithmetic.hpp"

namespace heed {
namespace detail {

/// The place of an integer's sign bit.
template <class T>
inline constexpr T top_bit = 8 * sizeof(T) - 1;

/// A number that is not negative, with every bit below its highest set too.
template <class T>
HEED_DETAIL_FUNCTION T smeared(T x) {
  for (int by = 1; by < top_bit<T>; by *= 2) x |= x >> by;
  return x;
}

template <class T>
HEED_DETAIL_FUNCTION Interval<T> complement(Interval<T> x) {
  return {~x.hi, ~x.lo};
}

struct BitOr {
  static constexpr const char* name = "|";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return a | b;
  }

  /// The least and the greatest result, from the negative part of each operand and the rest.
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    Interval<T> found{highest<T>, lowest<T>};
    for (int signs = 0; signs < 4; ++signs) {
      const Interval<T> x = part(a, signs % 2 == 0);
      const Interval<T> y = part(b, signs / 2 == 0);
      if (x.lo <= x.hi && y.lo <= y.hi) found = hull(found, of_parts(x, y));
    }
    return found;
  }

 private:
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> part(Interval<T> x, bool negative) {
    return negative ? Interval<T>{x.lo, min(x.hi, T{-1})} : Interval<T>{max(x.lo, T{0}), x.hi};
  }

  /// An operand varies only in the bits from the highest in which its ends differ. There, its lower
  /// end can gain a bit that the other supplies anyway, and clear all below; and its upper end can
  /// give up such a bit, and set all below (Warren, "Hacker's Delight", section 4-3).
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> of_parts(Interval<T> a, Interval<T> b) {
    const T free_in_a = smeared(a.lo ^ a.hi);
    const T free_in_b = smeared(b.lo ^ b.hi);
    const T cleared_in_a = smeared(~a.lo & b.lo & free_in_a);
    const T cleared_in_b = smeared(~b.lo & a.lo & free_in_b);
    return {min((a.lo & ~cleared_in_a) | b.lo, a.lo | (b.lo & ~cleared_in_b)),
            a.hi | b.hi | smeared(a.hi & b.hi & (free_in_a | free_in_b))};
  }
};

struct BitAnd {
  static constexpr const char* name = "&";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return a & b;
  }

  /// a & b is ~(~a | ~b).
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    return complement(BitOr::bounds(complement(a), complement(b)));
  }
};

struct BitXor {
  static constexpr const char* name = "^";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return a ^ b;
  }

  /// a ^ b is (a & ~b) | (~a & b).
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    return BitOr::bounds(BitAnd::bounds(a, complement(b)), BitAnd::bounds(complement(a), b));
  }
};

struct ShiftLeft {
  static constexpr const char* name = "<<";
  static constexpr bool may_wrap = true;

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x, T count) {
    const auto shifted = static_cast<T>(modular(x) << (count & top_bit<T>));
    return select(modular(count) <= modular(top_bit<T>), shifted, T{0});
  }

  /// A product with 2^count. One place beyond the top, any x but 0 already leaves its type.
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x, Interval<T> count) {
    if (count.hi < 0) return {};
    const auto least = Wider<T>{1} << clamped<T>(count.lo, 0, top_bit<T> + 1);
    const auto most = Wider<T>{1} << clamped<T>(count.hi, 0, top_bit<T> + 1);
    const auto product = spanning<T>(false, x.lo * least, x.lo * most, x.hi * least, x.hi * most);
    return count.lo < 0 ? hull(product, Interval<T>{}) : product;
  }
};

struct ShiftRight {
  static constexpr const char* name = ">>";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x, T count) {
    return x >> static_cast<T>(min(modular(count), modular(top_bit<T>)));
  }

  /// It rises with x, and nears 0 or -1 as the count grows. A negative count acts as the greatest.
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x, Interval<T> count) {
    const T least = count.hi < 0 ? top_bit<T> : max(count.lo, T{0});
    const T most = count.lo < 0 ? top_bit<T> : count.hi;
    return {min(value(x.lo, least), value(x.lo, most)), max(value(x.hi, least), value(x.hi, most))};
  }
};

/// Masks ported from PyTorch arrive with these operators on conditions, and are told what to write.
template <class Op, class... Ts>
auto bitwise([[maybe_unused]] const Ts&... terms) {
  if constexpr ((std::signed_integral<TypeOf<Ts>> && ...)) {
    return arithmetic<Op>(terms...);
  } else {
    constexpr bool of_conditions = (Condition<Ts> && ...);
    static_assert(!of_conditions,
                  "heed: conditions combine with &&, || and !, not with &, | and ~.");
    static_assert(of_conditions,
                  "heed: &, |, ^, ~, << and >> take integers; convert with cast<int>(x), or "
                  "parenthesise, as in (x & 1) == 0.");
    return refused_expression();
  }
}

}  // namespace detail

template <class A, class B>
  requires detail::Terms<A, B>
auto operator&(const A& a, const B& b) {
  return detail::bitwise<detail::BitAnd>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator|(const A& a, const B& b) {
  return detail::bitwise<detail::BitOr>(a, b);
}

template <class A, class B>
  requires detail::Terms<A, B>
auto operator^(const A& a, const B& b) {
  return detail::bitwise<detail::BitXor>(a, b);
}

/// `a` times 2^b. `run` refuses a result that may not fit.
template <class A, class B>
  requires detail::Terms<A, B>
auto operator<<(const A& a, const B& b) {
  return detail::bitwise<detail::ShiftLeft>(a, b);
}

/// `a` over 2^b, rounded down.
template <class A, class B>
  requires detail::Terms<A, B>
auto operator>>(const A& a, const B& b) {
  return detail::bitwise<detail::ShiftRight>(a, b);
}

template <class Tree>
auto operator~(const Expression<Tree>& x) {
  if constexpr (std::signed_integral<typename Tree::type>) {
    return -1 - x;
  } else {
    return detail::bitwise<detail::BitXor>(x);  // which refuses it
  }
}

}  // namespace heed
