#pragma once

// The float forms of heed::math on the host, as straight-line arithmetic that a compiler
// vectorises.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>

#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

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

/// e^r - 1 for |r| < 0.35. The Taylor series, by Estrin's scheme, which shortens the chain of
/// dependent FMAs.
inline float small_expm1(float r) {
  HEED_DETAIL_KEEP_ORDER
  const float s = r * r;
  return r + s * polynomial(s, 1.F / 2 + r * (1.F / 6), 1.F / 24 + r * (1.F / 120),
                            1.F / 720 + r * (1.F / 5040));
}

/// The integer nearest to x, for |x| < 2^22.
struct NearestInteger {
  explicit NearestInteger(float x) {
    HEED_DETAIL_KEEP_ORDER
    constexpr float shifter = 0x1.8p23F;  // a sum with this has no fraction
    const float shifted = x + shifter;
    real = shifted - shifter;
    integer =
        bit_cast<std::int32_t>(bit_cast<std::uint32_t>(shifted) - bit_cast<std::uint32_t>(shifter));
  }

  float real;
  std::int32_t integer;
};

/// x 2^n, for n from -252 to 254. Two factors reach the subnormals and infinity.
inline float times_power_of_two(float x, std::int32_t n) {
  HEED_DETAIL_KEEP_ORDER
  const std::int32_t half = n / 2;
  return x * power_of_two(half) * power_of_two(n - half);
}

/// e^x as 2^exponent * (1 + excess), for |x| < 2^8.
struct SplitExponential {
  explicit SplitExponential(float x) {
    HEED_DETAIL_KEEP_ORDER
    constexpr float ln2_head = 0x1.62e4p-1F;
    constexpr auto ln2_tail = static_cast<float>(std::numbers::ln2 - ln2_head);
    const NearestInteger n(x * std::numbers::log2e_v<float>);
    exponent = n.integer;
    excess = small_expm1((x - n.real * ln2_head) - n.real * ln2_tail);
  }

  std::int32_t exponent;
  float excess;
};

inline float inline_exp(float x) {
  HEED_DETAIL_KEEP_ORDER
  constexpr float underflows = -104.F;  // below this, e^x rounds to 0
  constexpr float overflows = 89.F;     // above this, it rounds to infinity
  const SplitExponential e(select(x < underflows, underflows, select(x > overflows, overflows, x)));
  return times_power_of_two(1.F + e.excess, e.exponent);
}

/// Beyond this in size, 2^x rounds to 0 or to infinity.
inline constexpr float exp2_reach = 151.F;

inline float inline_exp2(float x) {
  HEED_DETAIL_KEEP_ORDER
  const float within = select(abs(x) > exp2_reach, with_sign_of(x, exp2_reach), x);
  const NearestInteger n(within);
  return times_power_of_two(1.F + small_expm1((within - n.real) * std::numbers::ln2_v<float>),
                            n.integer);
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
  // With |x| = r + n log(2) / 2, tanh |x| follows by the addition formula from two quotients:
  // tanh(n log(2) / 2) = (2^n - 1) / (2^n + 1), and tanh r = r / (1 + excess). That leaves one
  // division, and a short chain of dependent FMAs.
  constexpr float saturates = 10.F;  // from here on, the quotient rounds to 1
  const float size = select(abs(x) > saturates, saturates, abs(x));
  const NearestInteger n(size * (2 * std::numbers::log2e_v<float>));
  const float r = size - n.real * (std::numbers::ln2_v<float> / 2);
  const float excess = r * r * polynomial(r * r, 0.33333278F, -0.02212757F);  // fits r coth r - 1
  const float below = power_of_two(n.integer) - 1.F;
  const float above = power_of_two(n.integer) + 1.F;
  return with_sign_of(x, below + (below * excess + above * r)) /
         (above + (above * excess + below * r));
}

/// log x as exponent * log 2 + rest, to 38 bits, for a positive and finite x. It is in double, so
/// that floor(log(a) / log(b)) falls on the side where the C library puts it.
struct SplitLogarithm {
  explicit SplitLogarithm(double x) {
    constexpr std::uint64_t root_half = 0x3fe6a09e667f3bcdULL;
    constexpr std::uint64_t one = 0x3ff0000000000000ULL;
    constexpr std::uint64_t fraction = (1ULL << 52) - 1;
    const std::uint64_t bits = bit_cast<std::uint64_t>(x) + (one - root_half);
    exponent = static_cast<std::int32_t>(bits >> 52) - 1023;
    const auto m = bit_cast<double>((bits & fraction) + root_half);  // x / 2^exponent, near 1
    const double s = (m - 1) / (m + 1);
    rest = 2 * (s * polynomial(s * s, 1., 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13));
  }

  double natural() const { return exponent * std::numbers::ln2 + rest; }
  double binary() const { return exponent + rest * std::numbers::log2e; }

  double exponent;
  double rest;
};

/// A logarithm of x: `usual` if x is positive and finite, and else what it is in any base.
inline float log_or_special(float x, double usual) {
  const float special = select(x == 0.F, lowest<float>, select(x < 0.F, not_a_number<float>, x));
  return select(both(x > 0.F, x < highest<float>), static_cast<float>(usual), special);
}

inline float inline_log(float x) { return log_or_special(x, SplitLogarithm(x).natural()); }
inline float inline_log2(float x) { return log_or_special(x, SplitLogarithm(x).binary()); }

inline float inline_log1p(float x) {
  // In double, 1 + x keeps all of any x that is not so small as to be its own result.
  const double usual = SplitLogarithm(1 + static_cast<double>(x)).natural();
  return select(abs(x) < 0x1p-24F, x, log_or_special(1.F + x, usual));
}

inline float inline_erf(float x) {
  HEED_DETAIL_KEEP_ORDER
  // Minimax fits: of erf(x) / x - 1 below 1, and from there on of log(1 - erf(x)).
  const float small =
      x + x * polynomial(x * x, 0.12837917F, -0.3761263F, 0.11283618F, -0.026855126F, 0.0051907334F,
                         -0.00080307503F, 7.920303e-05F);
  constexpr float saturates = 4.F;  // from here on, erf rounds to 1
  const float size = select(abs(x) > saturates, saturates, abs(x));
  const SplitExponential e(polynomial(size - 1.F, -1.8496056F, -2.6389632F, -0.84316474F,
                                      -0.0412988F, 0.009523909F, -0.0015400753F, 0.00010728515F));
  const float large = 1.F - (1.F + e.excess) * power_of_two(e.exponent);
  return select(size < 1.F, small, with_sign_of(x, large));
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

/// 2^x to 36 bits, for |x| < 1022. Any other x gives some number.
inline double wide_exp2(double x) {
  HEED_DETAIL_KEEP_ORDER
  constexpr double shifter = 0x1.8p52;  // a sum with this has no fraction
  const double shifted = x + shifter;
  const double r = (x - (shifted - shifter)) * std::numbers::ln2;
  return bit_cast<double>((bit_cast<std::uint64_t>(shifted) + 1023) << 52) *
         polynomial(r, 1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320,
                    1. / 362880);
}

inline float inline_pow(float base, float exponent) {
  // |base|^exponent is 2^power. The logarithm is in double, as the product magnifies its error.
  const double log2 = SplitLogarithm(abs(base)).binary();
  const float power = exponent * log_or_special(abs(base), log2);
  const float beyond = select(power < 0.F, 0.F, power * highest<float>);
  const float usual =
      select(abs(power) < exp2_reach, static_cast<float>(wide_exp2(exponent * log2)), beyond);
  const float size = select(either(exponent == 0.F, abs(base) == 1.F), 1.F, usual);

  const bool is_whole = inline_floor(exponent) == exponent;
  const bool is_odd = both(is_whole, inline_floor(exponent / 2) != exponent / 2);
  const bool is_complex = both(!is_whole, both(base<0.F, base> lowest<float>));
  return select(is_complex, not_a_number<float>, select(is_odd, with_sign_of(base, size), size));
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

}  // namespace heed::detail
