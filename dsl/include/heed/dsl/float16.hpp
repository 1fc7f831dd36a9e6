#pragma once

#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/support/config.hpp"

namespace heed {
namespace detail {

template <class To, class From>
HEED_DETAIL_FUNCTION To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

// These have a namespace of their own. Otherwise argument-dependent lookup would offer all of
// `detail` to any call of the user's that takes a View of these numbers.
namespace two_byte {

/// Drops the low `count` bits, rounding to nearest and ties to even.
HEED_DETAIL_FUNCTION std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1U + ((bits >> count) & 1U)) >> count;
}

/// IEEE 754 binary16: 5 bits of exponent and 10 of fraction.
struct Binary16 {
  static constexpr std::uint32_t rebias = (127U - 15U) << 23;

  HEED_DETAIL_FUNCTION static std::uint32_t encode(float x) {
#if defined(__CUDA_ARCH__)
    std::uint16_t half = 0;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
#elif defined(__HIP_DEVICE_COMPILE__)
    return bit_cast<std::uint16_t>(static_cast<_Float16>(x));
#else
    const std::uint32_t sign = (bit_cast<std::uint32_t>(x) >> 16) & 0x8000U;
    const std::uint32_t size = bit_cast<std::uint32_t>(x) & 0x7fffffffU;
    if (size > 0x7f800000U) return sign | 0x7e00U;   // NaN
    if (size >= 0x47800000U) return sign | 0x7c00U;  // 2^16 and beyond
    if (size >= 0x38800000U) return sign | round_off(size - rebias, 13);
    if (size < 0x33000000U) return sign;  // below half of the least subnormal
    return sign | round_off((size & 0x7fffffU) | 0x800000U, 126 - static_cast<int>(size >> 23));
#endif
  }

  HEED_DETAIL_FUNCTION static float decode(std::uint32_t bits) {
#if defined(__CUDA_ARCH__)
    float x = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(static_cast<std::uint16_t>(bits)));
    return x;
#elif defined(__HIP_DEVICE_COMPILE__)
    return bit_cast<_Float16>(static_cast<std::uint16_t>(bits));
#else
    const std::uint32_t size = bits & 0x7fffU;
    std::uint32_t wide = (size << 13) + rebias;
    if (size >= 0x7c00U) wide += rebias;  // infinity and NaN keep an exponent of all ones
    if (size < 0x0400U) wide = bit_cast<std::uint32_t>(static_cast<float>(size) * 0x1p-24F);
    return bit_cast<float>(wide | ((bits & 0x8000U) << 16));
#endif
  }
};

/// The upper half of a float: 8 bits of exponent and 7 of fraction.
struct Brain16 {
  HEED_DETAIL_FUNCTION static std::uint32_t encode(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    std::uint16_t half = 0;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
#else
    const auto bits = bit_cast<std::uint32_t>(x);
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return is_nan ? (bits >> 16) | 0x40U : round_off(bits, 16);
#endif
  }

  HEED_DETAIL_FUNCTION static float decode(std::uint32_t bits) {
    return bit_cast<float>(bits << 16);
  }
};

/// A two-byte number, for storage only. It has no arithmetic, so that none is done in 16 bits by
/// accident. (Kokkos's own half types are four bytes wide on the host back ends.)
template <class Format>
class Half {
 public:
  Half() = default;

  /// Converts to float, then rounds to nearest, ties to even.
  template <class T>
    requires std::is_arithmetic_v<T>
  HEED_DETAIL_FUNCTION explicit Half(T x)
      : bits_(static_cast<std::uint16_t>(Format::encode(static_cast<float>(x)))) {}

  HEED_DETAIL_FUNCTION explicit operator float() const { return Format::decode(bits_); }
  HEED_DETAIL_FUNCTION explicit operator double() const { return Format::decode(bits_); }

 private:
  std::uint16_t bits_;
};

}  // namespace two_byte
}  // namespace detail

using float16 = detail::two_byte::Half<detail::two_byte::Binary16>;
using bfloat16 = detail::two_byte::Half<detail::two_byte::Brain16>;

}  // namespace heed
