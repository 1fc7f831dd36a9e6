#pragma once

// The elementary functions behind expressions, for use in a user's own functions too.
//
// The C library's are calls that set errno, which keep a loop scalar. So on the host the float
// forms are straight-line arithmetic that a compiler vectorises; each states its error. The double
// forms, and all forms on a GPU, are the platform's.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "heed/detail/dsl/support/scalar.hpp"

namespace heed {
namespace detail {

/// c0 + c1 x + c2 x^2 + ...
template <class T, class... Rest>
inline T polynomial(T x, T c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0;
  } else {
    return polynomial(x, rest...) * x + c0;
  }
}

/// 2^n, for n from -126 to 127. Any other n gives some number.
inline float power_of_two(std::int32_t n) { return bit_cast<float>((modular(n) + 127U) << 23); }

/// e^x as 2^exponent * (1 + excess), for |x| < 2^8.
struct SplitExponential {
  explicit SplitExponential(float x) {
    HEED_DETAIL_KEEP_ORDER
    constexpr float shifter = 0x1.8p23F;  // a sum with this has no fraction
    constexpr float ln2_head = 0x1.62e4p-1F;
    constexpr auto ln2_tail = static_cast<float>(std::numbers::ln2 - ln2_head);
    const float shifted = x * std::numbers::log2e_v<float> + shifter;
    const float n = shifted - shifter;
    const float r = (x - n * ln2_head) - n * ln2_tail;
    exponent =
        bit_cast<std::int32_t>(bit_cast<std::uint32_t>(shifted) - bit_cast<std::uint32_t>(shifter));
    // The Taylor series of e^r - 1, by Estrin's scheme, which shortens the chain of dependent FMAs.
    const float s = r * r;
    excess = r + s * polynomial(s, 1.F / 2 + r * (1.F / 6), 1.F / 24 + r * (1.F / 120),
                                1.F / 720 + r * (1.F / 5040));
  }

  std::int32_t exponent;
  float excess;
};

inline float inline_exp(float x) {
  HEED_DETAIL_KEEP_ORDER
  constexpr float underflows = -104.F;  // below this, e^x rounds to 0
  constexpr float overflows = 89.F;     // above this, it rounds to infinity
  const SplitExponential e(select(x < underflows, underflows, select(x > overflows, overflows, x)));
  const std::int32_t half = e.exponent / 2;  // two factors reach the subnormals and infinity
  return (1.F + e.excess) * power_of_two(half) * power_of_two(e.exponent - half);
}

inline float inline_sigmoid(float x) {
  HEED_DETAIL_KEEP_ORDER
  constexpr float reach = 87.33654F;  // the last for which e^-x has a normal reciprocal
  const SplitExponential e(select(abs(x) > reach, with_sign_of(-x, reach), -x));
  const float scale = power_of_two(e.exponent);
  return select(x < -reach, 0.F, 1.F) / (scale * e.excess + (scale + 1.F));
}

inline float inline_tanh(float x) {
  HEED_DETAIL_KEEP_ORDER
  // With t = e^2|x| - 1, formed without cancellation, tanh |x| = t / (t + 2).
  const float twice = 2.F * abs(x);
  constexpr float saturates = 20.F;  // from here on, the quotient rounds to 1
  const SplitExponential e(select(twice > saturates, saturates, twice));
  const float scale = power_of_two(e.exponent);
  const float t = scale * e.excess + (scale - 1.F);
  return with_sign_of(x, t) / (t + 2.F);
}

inline float inline_log(float x) {
  // In double, so that floor(log(a) / log(b)) falls on the side where the C library puts it.
  constexpr std::uint64_t root_half = 0x3fe6a09e667f3bcdULL;
  constexpr std::uint64_t one = 0x3ff0000000000000ULL;
  constexpr std::uint64_t fraction = (1ULL << 52) - 1;
  const std::uint64_t bits = bit_cast<std::uint64_t>(static_cast<double>(x)) + (one - root_half);
  const double n = static_cast<std::int32_t>(bits >> 52) - 1023;
  const auto m = bit_cast<double>((bits & fraction) + root_half);  // x = 2^n m, and m is near 1
  const double s = (m - 1) / (m + 1);
  const double atanh = s * polynomial(s * s, 1., 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13);
  const auto result = static_cast<float>(n * std::numbers::ln2 + 2 * atanh);
  const float special = select(x == 0.F, lowest<float>, select(x < 0.F, not_a_number<float>, x));
  return select(both(x > 0.F, x < highest<float>), result, special);
}

inline float inline_sqrt(float x) {
  // Halving the exponent guesses 1 / sqrt(x) within 4%, and each Newton step squares the error.
  const double wide = x;
  const auto improve = [wide](double y) { return y * (1.5 - 0.5 * wide * y * y); };
  const auto guess = bit_cast<double>(0x5fe6ec0000000000ULL - (bit_cast<std::uint64_t>(wide) >> 1));
  const auto result = static_cast<float>(wide * improve(improve(improve(guess))));
  return select(both(x > 0.F, x < highest<float>), result, select(x < 0.F, not_a_number<float>, x));
}

inline float inline_floor(float x) {
  const bool has_fraction = abs(x) < 0x1p23F;
  const auto whole = static_cast<float>(static_cast<std::int32_t>(select(has_fraction, x, 0.F)));
  return select(has_fraction, with_sign_of(x, whole - select(whole > x, 1.F, 0.F)), x);
}

/// sin(x + 2 pi * phase)
inline float inline_sin(float x, double phase) {
  HEED_DETAIL_KEEP_ORDER
  constexpr double shifter = 0x1.8p52;  // a sum with this has no fraction
  const auto fraction = [](double turns) { return turns - ((turns + shifter) - shifter); };
  // 1 / (2 pi) in three parts, the first two so short that their products with a float are exact.
  const double wide = x;
  const double head = fraction(fraction(wide * 0x1.45f306dp-3) + phase);
  const double middle = fraction(wide * 0x1.9391054p-32);
  const double turns = fraction(fraction(head + middle + wide * 0x1.4fe13abe8fa9ap-61));
  const double folded = select(abs(turns) > 0.25, with_sign_of(turns, 0.5) - turns, turns);
  const double r = 2 * std::numbers::pi * folded;
  return static_cast<float>(r * polynomial(r * r, 1., -1. / 6, 1. / 120, -1. / 5040, 1. / 362880,
                                           -1. / 39916800, 1. / 6227020800));
}

template <class T>
inline constexpr bool has_inline_math = std::same_as<T, float> && !HEED_DETAIL_ON_DEVICE;

}  // namespace detail

namespace math {

/// `condition ? a : b`, in a form that does not stop a loop from being vectorised.
using detail::select;  // NOLINT(misc-unused-using-decls)

/// Within 2 ulps.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T exp(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_exp(x);
  } else {
    return std::exp(x);
  }
}

/// Within 1 ulp.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T log(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_log(x);
  } else {
    return std::log(x);
  }
}

/// Within 3 ulps.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T tanh(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_tanh(x);
  } else {
    return std::tanh(x);
  }
}

/// 1 / (1 + e^-x), within 3 ulps. A result below the normal range may be 0.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T sigmoid(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_sigmoid(x);
  } else {
    return T{1} / (T{1} + std::exp(-x));
  }
}

/// Within 1 ulp, and exact for squares.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T sqrt(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_sqrt(x);
  } else {
    return std::sqrt(x);
  }
}

/// Exact.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T floor(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_floor(x);
  } else {
    return std::floor(x);
  }
}

/// Within 1 ulp for |x| < 2^50. Beyond, where floats lie millions of turns apart, within [-1, 1].
template <std::floating_point T>
HEED_DETAIL_FUNCTION T sin(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_sin(x, 0.0);
  } else {
    return std::sin(x);
  }
}

/// As accurate as `sin`.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T cos(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_sin(x, 0.25);
  } else {
    return std::cos(x);
  }
}

template <class Real>
struct CosSin {
  Real cos;
  Real sin;
};

/// The cosine and sine of an angle of less than 2^50, each within 2^-23 in float. The angle is
/// reduced in double, and the rest is straight-line arithmetic that a compiler vectorises.
template <class Real>
HEED_DETAIL_FUNCTION CosSin<Real> cos_sin(double angle) {
  HEED_DETAIL_KEEP_ORDER
  using detail::bit_cast;
  if constexpr (std::same_as<Real, double>) {
    return {std::cos(angle), std::sin(angle)};
  } else {
    constexpr double shifter = 0x1.8p52;  // a sum with this has no fraction
    constexpr double quarter = std::numbers::pi / 2;
    const double shifted = angle * (1 / quarter) + shifter;
    const auto quarters = static_cast<std::uint32_t>(bit_cast<std::uint64_t>(shifted));
    const auto r = static_cast<float>(angle - (shifted - shifter) * quarter);
    const float s = r * r;
    const float sine =
        r + r * s * (-1.F / 6 + s * (1.F / 120 + s * (-1.F / 5040 + s * (1.F / 362880))));
    const float cosine = 1 + s * (-1.F / 2 + s * (1.F / 24 + s * (-1.F / 720 + s * (1.F / 40320))));
    // An odd number of quarters swaps the two. With a condition on one bit, GCC would not
    // vectorise.
    const std::uint32_t swap =
        (bit_cast<std::uint32_t>(sine) ^ bit_cast<std::uint32_t>(cosine)) & (0 - (quarters & 1));
    const auto turned = [swap](float x, std::uint32_t by) {
      return bit_cast<float>(bit_cast<std::uint32_t>(x) ^ swap ^ (by & 2) << 30);
    };
    return {turned(cosine, quarters + 1), turned(sine, quarters)};
  }
}

}  // namespace math
}  // namespace heed
