#pragma once

#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/config.hpp"
#include "heed/dsl/float16.hpp"

namespace heed {

/// A one-byte number for the entries of a Quantized cache: PyTorch's `float8_e4m3fn`. It has 4 bits
/// of exponent and 3 of fraction, and no infinity. Its largest number is 448, and the one pattern
/// above that is NaN. Like `float16`, it has no arithmetic.
class float8_e4m3 {
 public:
  float8_e4m3() = default;

  /// Converts to float, then rounds to nearest, ties to even. Beyond 448 it saturates.
  template <class T>
    requires std::is_arithmetic_v<T>
  HEED_DETAIL_FUNCTION explicit float8_e4m3(T x)
      : bits_(static_cast<std::uint8_t>(encode(static_cast<float>(x)))) {}

  HEED_DETAIL_FUNCTION explicit operator float() const {
    // These are the bits of a float16 that is 2^8 times too small, subnormal or not.
    const std::uint32_t half = (bits_ & 0x80U) << 8 | (bits_ & 0x7fU) << 7;
    const bool is_nan = (bits_ & 0x7fU) == 0x7fU;
    return 0x1p8F * detail::two_byte::Binary16::decode(is_nan ? half | 0x4000U : half);
  }
  HEED_DETAIL_FUNCTION explicit operator double() const { return static_cast<float>(*this); }

 private:
  HEED_DETAIL_FUNCTION static std::uint32_t encode(float x) {
    using detail::two_byte::round_off;
    constexpr std::uint32_t rebias = (127U - 7U) << 23;
    const std::uint32_t sign = (detail::bit_cast<std::uint32_t>(x) >> 24) & 0x80U;
    const std::uint32_t size = detail::bit_cast<std::uint32_t>(x) & 0x7fffffffU;
    if (size > 0x7f800000U) return sign | 0x7fU;   // NaN
    if (size >= 0x43e00000U) return sign | 0x7eU;  // 448 and beyond
    if (size >= 0x3c800000U) return sign | round_off(size - rebias, 20);
    if (size < 0x3a800000U) return sign;  // below half of the least subnormal
    return sign | round_off((size & 0x7fffffU) | 0x800000U, 141 - static_cast<int>(size >> 23));
  }

  std::uint8_t bits_;
};

}  // namespace heed
