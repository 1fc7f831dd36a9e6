#pragma once

// The scale and the entries of a row of a Quantized cache.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

/// The largest finite number of a floating-point or quantised type. Entries stay within that on
/// both sides, so int8's -128 is not used.
HEED_DETAIL_FUNCTION double largest_finite_of(Element element) {
  return visit_element(CacheTypes{}, element,
                       []<class T>(std::type_identity<T>) { return largest_element<T>; });
}

/// The least T that is not below `x`, which is from 0 to the largest finite T.
template <class T>
HEED_DETAIL_FUNCTION double rounded_up(double x) {
  using Bits = std::conditional_t<NarrowFloat<T>, std::uint16_t, BitsOf<T>>;
  const auto nearest = static_cast<T>(x);
  const auto bump = static_cast<Bits>(static_cast<double>(nearest) < x);
  return static_cast<double>(bit_cast<T>(static_cast<Bits>(bit_cast<Bits>(nearest) + bump)));
}

/// The scale of a row of `Entry` whose greatest absolute value is `size`. Both `Real` and the type
/// in which it is `stored` hold it exactly. It is rounded up, so that no entry is cut off unless
/// the row is too large for any scale.
template <class Entry, class Real>
HEED_DETAIL_FUNCTION Real scale_for(Real size, Element stored) {
  if (size == 0 || size == highest<Real>) return size;
  constexpr double least_subnormal = 0x1p-1074;  // in case the quotient underflows
  const double exact = max(size / largest_element<Entry>, least_subnormal);
  const double scale = rounded_up<Real>(min(exact, largest_finite_of(stored)));
  return visit_element(FloatingTypes{}, stored, [scale]<class T>(std::type_identity<T>) {
    return static_cast<Real>(rounded_up<T>(scale));
  });
}

/// The greatest `Entry` that is not above `x`, which is not negative.
template <class Entry>
HEED_DETAIL_FUNCTION double rounded_down(double x) {
  if constexpr (std::integral<Entry>) {
    return min(std::floor(x), double{largest_element<Entry>});
  } else {
    const Entry nearest(x);
    const int excess = static_cast<double>(nearest) > x ? 1 : 0;
    return static_cast<double>(
        bit_cast<Entry>(static_cast<std::uint8_t>(bit_cast<std::uint8_t>(nearest) - excess)));
  }
}

/// The `Entry` nearest to `x / scale`, of a size up to `most`. If `x` is not finite, that is NaN
/// for a type that has one.
template <class Entry, class Real>
HEED_DETAIL_FUNCTION Entry quantized(Real x, Real scale, Real most) {
  const Real ratio = x / scale;
  const Real level = is_nan(ratio) ? 0 : min(max(ratio, -most), most);  // a scale may be 0
  if constexpr (std::integral<Entry>) {
    return static_cast<Entry>(std::rint(level));
  } else {
    return Entry(abs(x) < highest<Real> ? level : x - x);
  }
}

}  // namespace heed::detail
