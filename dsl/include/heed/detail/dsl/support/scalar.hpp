#pragma once

// Branch-free building blocks for the value of an operation.

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "heed/detail/dsl/support/config.hpp"
#include "heed/detail/dsl/support/element.hpp"

namespace heed::detail {

// These are variables, since device code cannot call std::numeric_limits' functions. `highest` and
// `lowest` are the infinities, for a type that has them.
template <class T>
inline constexpr T highest =
    std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::max();
template <class T>
inline constexpr T lowest =
    std::numeric_limits<T>::has_infinity ? -std::numeric_limits<T>::infinity()
                                         : std::numeric_limits<T>::min();
template <class T>
inline constexpr T largest_finite = std::numeric_limits<T>::max();
template <class T>
inline constexpr T least_normal = std::numeric_limits<T>::min();
template <class T>
inline constexpr T epsilon = std::numeric_limits<T>::epsilon();
template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

/// `condition ? a : b`. On the host it is spelled with bits: given a conditional, GCC moves the
/// arithmetic behind it into a branch, and then leaves the loop scalar in case that might trap.
template <class T>
HEED_DETAIL_FUNCTION T select(bool condition, T a, T b) {
  if constexpr (HEED_DETAIL_ON_DEVICE) {
    return condition ? a : b;
  } else if constexpr (std::same_as<T, bool>) {
    return select<std::int32_t>(condition, a, b) != 0;
  } else {
    using Bits = BitsOf<T>;
    const Bits mask = Bits{0} - static_cast<Bits>(condition);
    return bit_cast<T>((bit_cast<Bits>(a) & mask) | (bit_cast<Bits>(b) & ~mask));
  }
}

// `&&` and `||` without a short circuit, which would be a branch.
HEED_DETAIL_FUNCTION bool both(bool a, bool b) {
  return static_cast<bool>(static_cast<int>(a) & static_cast<int>(b));
}
HEED_DETAIL_FUNCTION bool either(bool a, bool b) {
  return static_cast<bool>(static_cast<int>(a) | static_cast<int>(b));
}

template <class T>
HEED_DETAIL_FUNCTION bool is_nan(T x) {
  return x != x;
}

/// Not an expression, for which heed::min and heed::max are meant.
template <class T>
concept Scalar = !std::is_class_v<T>;

// As std::min and std::max, which device code cannot call. They return `a` if either is NaN.

template <Scalar T>
HEED_DETAIL_FUNCTION T min(T a, T b) {
  return b < a ? b : a;
}

template <Scalar T>
HEED_DETAIL_FUNCTION T max(T a, T b) {
  return a < b ? b : a;
}

template <std::integral T>
HEED_DETAIL_FUNCTION T clamped(T x, T low, T high) {
  return min(max(x, low), high);
}

HEED_DETAIL_FUNCTION constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}
HEED_DETAIL_FUNCTION constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) {
  return divide_up(a, b) * b;
}

template <std::floating_point T>
HEED_DETAIL_FUNCTION T with_sign_of(T sign, T size) {
  using Bits = BitsOf<T>;
  constexpr Bits sign_bit = Bits{1} << (8 * sizeof(T) - 1);
  return bit_cast<T>((bit_cast<Bits>(size) & ~sign_bit) | (bit_cast<Bits>(sign) & sign_bit));
}

template <std::floating_point T>
HEED_DETAIL_FUNCTION T abs(T x) {
  return with_sign_of(T{1}, x);
}

/// The type in which arithmetic on T is defined for all arguments: unsigned, for integers. A result
/// that wraps is never used, since `run` refuses expressions in which one could.
template <class T>
using Modular = std::conditional_t<std::integral<T>, BitsOf<T>, T>;

template <class T>
HEED_DETAIL_FUNCTION Modular<T> modular(T x) {
  return static_cast<Modular<T>>(x);
}

}  // namespace heed::detail
