#pragma once

// The elementary functions behind expressions, for use in a user's own functions too.
//
// The C library's are calls that set errno, which keep a loop scalar. So on the host the float
// forms are straight-line arithmetic that a compiler vectorises; each states its error. The double
// forms, and all forms on a GPU, are the platform's.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "heed/detail/dsl/support/inline_math.hpp"
#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::math {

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

/// Within 2 ulps, and exact for integers.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T exp2(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_exp2(x);
  } else {
    return std::exp2(x);
  }
}

/// Within 1 ulp, and exact for powers of two.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T log2(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_log2(x);
  } else {
    return std::log2(x);
  }
}

/// log(1 + x), within 1 ulp.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T log1p(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_log1p(x);
  } else {
    return std::log1p(x);
  }
}

/// Within 1 ulp, and exact if the result is a float. Signs, zeros and infinities are as in C.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T pow(T base, T exponent) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_pow(base, exponent);
  } else {
    return std::pow(base, exponent);
  }
}

/// Within 2 ulps.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T erf(T x) {
  if constexpr (detail::has_inline_math<T>) {
    return detail::inline_erf(x);
  } else {
    return std::erf(x);
  }
}

/// log(1 + e^x), within 3 ulps. It does not overflow.
template <std::floating_point T>
HEED_DETAIL_FUNCTION T softplus(T x) {
  return select(x > 0, x, T{0}) + math::log1p(math::exp(-detail::abs(x)));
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

}  // namespace heed::math
