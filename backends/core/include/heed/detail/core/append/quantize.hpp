#pragma once

// The scale of a row of a Quantized cache.

#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

/// The greatest absolute value of an int8 entry. -128 is left out, so that the range is symmetric.
inline constexpr double max_quantized = 127;

/// The largest finite number of a floating-point element type.
HEED_DETAIL_FUNCTION double largest_finite_of(Element element) {
  return visit_element(FloatingTypes{}, element,
                       []<class T>(std::type_identity<T>) { return largest_element<T>; });
}

/// The least T that is not below `x`, which is from 0 to the largest finite T.
template <class T>
HEED_DETAIL_FUNCTION double rounded_up(double x) {
  using Narrow = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
  using Bits = std::conditional_t<NarrowFloat<T>, Narrow, BitsOf<T>>;
  const auto nearest = static_cast<T>(x);
  const auto bump = static_cast<Bits>(static_cast<double>(nearest) < x);
  return static_cast<double>(bit_cast<T>(static_cast<Bits>(bit_cast<Bits>(nearest) + bump)));
}

/// The scale of a row whose greatest absolute value is `size`. Both `Real` and the type in which it
/// is `stored` hold it exactly. It is rounded up, so that no entry is cut off unless the row is too
/// large for any scale.
template <class Real>
HEED_DETAIL_FUNCTION Real scale_for(Real size, Element stored) {
  if (size == 0 || size == highest<Real>) return size;
  constexpr double least_subnormal = 0x1p-1074;
  const double exact = max(size / max_quantized, least_subnormal);  // the quotient may underflow
  const double scale = rounded_up<Real>(min(exact, largest_finite_of(stored)));
  return visit_element(FloatingTypes{}, stored, [scale]<class T>(std::type_identity<T>) {
    return static_cast<Real>(rounded_up<T>(scale));
  });
}

}  // namespace heed::detail
