#pragma once

// Conversions between the five types of expression, and the rule that picks a common one.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/ops/number.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"

namespace heed::detail {

/// Rounds toward zero and saturates; NaN gives 0. A plain cast is undefined out of range.
template <std::integral To, std::floating_point From>
HEED_DETAIL_FUNCTION To truncated(From x) {
  constexpr From limit = -static_cast<From>(lowest<To>);
  const auto whole = static_cast<To>(select(abs(x) < limit, x, From{0}));
  return select(x >= limit, highest<To>, select(x <= -limit, lowest<To>, whole));
}

/// Converts an int64 to the nearest double. There is no such vector instruction before AVX-512, so
/// each 32-bit half is placed in the fraction of a large power of two, which is then subtracted.
HEED_DETAIL_FUNCTION double nearest_double(std::int64_t x) {
  HEED_DETAIL_KEEP_ORDER
  const std::uint64_t biased = modular(x) + (1ULL << 63);
  const auto high = bit_cast<double>(bit_cast<std::uint64_t>(0x1p84) | (biased >> 32));
  const auto low = bit_cast<double>(bit_cast<std::uint64_t>(0x1p52) | (biased & 0xffffffffULL));
  return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}

template <class From, class To>
struct Convert {
  static constexpr bool may_wrap = std::same_as<From, std::int64_t> && !std::same_as<To, bool>;

  template <class Result>
  auto lower() const {
    return Convert<From, Result>{};
  }

  /// Widening goes unwritten, as it does in the source.
  static Text text(const Text& x) {
    if constexpr (std::same_as<To, bool>) return operation_text("cast<bool>", {x});
    if constexpr (std::integral<To> && (!std::integral<From> || may_wrap)) {
      return operation_text(sizeof(To) == 8 ? "cast<std::int64_t>" : "cast<int>", {x});
    }
    return x;
  }

  template <class T>
  HEED_DETAIL_FUNCTION static To value(T x) {
    if constexpr (std::same_as<To, bool>) {
      return x != T{0};
    } else if constexpr (std::integral<To> && std::floating_point<T>) {
      return truncated<To>(x);
    } else if constexpr (std::floating_point<To> && std::same_as<T, std::int64_t>) {
      return static_cast<To>(nearest_double(x));
    } else {
      return static_cast<To>(x);
    }
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<To> bounds(Interval<T> x) {
    if constexpr (std::same_as<To, bool>) {
      return {!x.contains(0), x.lo != 0 || x.hi != 0 || may_be_nan(x)};
    } else if constexpr (std::integral<To> && std::same_as<T, std::int64_t>) {
      return spanning<To>(false, x.lo, x.hi);
    } else {
      // Every other conversion keeps order.
      const Interval<To> ends{value(x.lo), value(x.hi), std::floating_point<To> && may_be_nan(x)};
      return std::integral<To> && may_be_nan(x) ? hull(ends, Interval<To>{}) : ends;
    }
  }

  template <int, class T>
  HEED_DETAIL_FUNCTION static One derivative(T) {
    return {};
  }

  static constexpr int drift(int x) { return std::signed_integral<To> ? x : uneven_drift; }
};

template <class Tree>
inline constexpr bool is_number = false;
template <class T, class Held>
inline constexpr bool is_number<Node<T, Number<Held>>> = true;

/// The tree, with type T.
template <class T, class Tree>
auto convert(const Tree& tree) {
  using From = typename Tree::type;
  if constexpr (std::same_as<From, T>) {
    return tree;
  } else if constexpr (is_number<Tree> && !std::integral<T>) {
    return make_number<T>(tree.op.number);  // rounded once, from the number as it was given
  } else {
    return make_node<T>(Convert<From, T>{}, tree);
  }
}

template <class T, class... Ts>
inline constexpr bool is_among = (std::same_as<T, Ts> || ...);

/// The last of bool, int32, int64, the accumulation type and double that is among the types.
template <class... Ts>
using Common = std::conditional_t<
    is_among<double, Ts...>, double,
    std::conditional_t<
        is_among<Accumulator, Ts...>, Accumulator,
        std::conditional_t<is_among<std::int64_t, Ts...>, std::int64_t,
                           std::conditional_t<is_among<std::int32_t, Ts...>, std::int32_t, bool>>>>;

}  // namespace heed::detail
