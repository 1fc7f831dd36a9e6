// The softmax's vectorised exponential, by range reduction and a polynomial.

#if defined(HEED_CPU_EXPONENTIAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_EXPONENTIAL_INL
#undef HEED_CPU_EXPONENTIAL_INL
#else
#define HEED_CPU_EXPONENTIAL_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>

#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

/// The coefficients of 2^r on [-1/2, 1/2], lowest first. The first is 1, so that e^0 is exact.
template <class Real>
constexpr auto exp2_coefficients() {
  if constexpr (sizeof(Real) == 4) {
    // A minimax fit, with a relative error below 1e-7.
    return std::array{1.F,           0.693146978F,   0.240222420F,
                      0.0555073376F, 0.00967151802F, 0.00132647426F};
  } else {
    // The first Taylor term left out, (ln 2 / 2)^14 / 14!, is far below double's epsilon.
    std::array<double, 14> taylor{1};
    for (std::size_t k = 1; k < taylor.size(); ++k) {
      taylor[k] = taylor[k - 1] * std::numbers::ln2 / static_cast<double>(k);
    }
    return taylor;
  }
}

/// 2^headroom * e^x for x <= 0, with a relative error of at most (2 + 1.5 |x|) epsilon. It is 0 for
/// -inf and wherever e^x would be subnormal, and NaN for NaN.
template <class Real>
class Exponential {
  using Limits = std::numeric_limits<Real>;
  static constexpr int fraction_bits = Limits::digits - 1;
  static constexpr int bias = Limits::max_exponent - 1;
  static constexpr int terms = exp2_coefficients<Real>().size();

 public:
  // e^x = 2^n * 2^r, with n an integer, and the least n gives 0. The headroom is folded into the
  // coefficients and not into n, so that it does not move that threshold.
  HWY_INLINE explicit Exponential(int headroom) {
    const Tag<Real> d;
    // Adding 1.5 * 2^fraction_bits rounds a number to an integer, held in the low bits.
    shifter_ = hn::Set(d, Real{3ULL << (fraction_bits - 1)} + bias);
    least_ = hn::Set(d, has_scalef ? 1 - bias : underflow_exponent<Real>);
    const auto weight_scale = static_cast<Real>(std::int64_t{1} << headroom);
    constexpr auto coefficients = exp2_coefficients<Real>();
#pragma GCC unroll 16
    for (std::size_t k = 0; k < terms; ++k)
      coefficients_[k] = hn::Set(d, weight_scale * coefficients[k]);
  }

  /// Exponentiates in place. The vectors are interleaved, because the dependency chain of a single
  /// one would leave the FMA units idle.
  template <int Count>
  HWY_INLINE void operator()(Vector<Real> (&x)[Count]) const {
    Vector<Real> power[Count];
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) power[i] = reduce(x[i]);
    finish(x, power);
  }

  /// Calls `use(n, exponential of argument(n))` for each n below `count`, which is not 0.
  template <class Argument, class Use>
  HWY_INLINE void for_each(std::int64_t count, const Argument& argument, const Use& use) const {
    std::int64_t n = 0;
    if constexpr (has_32_registers) {
      for (; n + 4 <= count; n += 4) {
        Vector<Real> x[] = {argument(n), argument(n + 1), argument(n + 2), argument(n + 3)};
        (*this)(x);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) use(n + i, x[i]);
      }
      if (n == count) return;
    }
    // With no registers for that, a software pipeline reduces each argument one step early.
    Vector<Real> x[] = {argument(n)};
    Vector<Real> power[] = {reduce(x[0])};
#pragma GCC unroll 4
    for (; n + 1 < count; ++n) {
      auto next = argument(n + 1);
      const auto next_power = reduce(next);
      finish(x, power);
      use(n, x[0]);
      x[0] = next;
      power[0] = next_power;
    }
    finish(x, power);
    use(n, x[0]);
  }

  /// Whether the result is 0 with any headroom.
  HWY_INLINE static auto underflows(Vector<Real> x) {
    return hn::Lt(x, hn::Set(Tag<Real>{}, underflow_exponent<Real>));
  }

 private:
  /// Turns each r that `reduce` left into the exponential.
  template <int Count>
  HWY_INLINE void finish(Vector<Real> (&x)[Count], const Vector<Real> (&power)[Count]) const {
    Vector<Real> sum[Count];
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) sum[i] = coefficients_[terms - 1];
#pragma GCC unroll 64
    for (int n = 0; n < (terms - 1) * Count; ++n) {
      sum[n % Count] =
          hn::MulAdd(sum[n % Count], x[n % Count], coefficients_[terms - 2 - n / Count]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) x[i] = times_power(sum[i], power[i], x[i]);
  }

  // `reduce` turns x into r, and returns what `times_power` needs to multiply by 2^n.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  static constexpr bool has_scalef = true;  // AVX-512's vreduce and vscalef, which Highway lacks

  HWY_INLINE Vector<Real> reduce(Vector<Real>& x) const {
    const auto exponent = hn::Mul(x, hn::Set(Tag<Real>{}, std::numbers::log2e_v<Real>));
    if constexpr (sizeof(Real) == 4) {
      x.raw = _mm512_reduce_ps(exponent.raw, _MM_FROUND_TO_NEAREST_INT);
    } else {
      x.raw = _mm512_reduce_pd(exponent.raw, _MM_FROUND_TO_NEAREST_INT);
    }
    return exponent;
  }

  HWY_INLINE Vector<Real> times_power(Vector<Real> y, Vector<Real> exponent, Vector<Real> r) const {
    const auto n = hn::Sub(exponent, r).raw;
    if constexpr (sizeof(Real) == 4) {
      return {_mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(exponent.raw, least_.raw, _CMP_NLT_UQ),
                                     y.raw, n)};
    } else {
      return {_mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(exponent.raw, least_.raw, _CMP_NLT_UQ),
                                     y.raw, n)};
    }
  }
#else
  static constexpr bool has_scalef = false;  // 2^n is built in a float's exponent field

  HWY_INLINE Vector<Real> reduce(Vector<Real>& x) const {
    const auto log2e = hn::Set(Tag<Real>{}, std::numbers::log2e_v<Real>);
    if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3) {
      x = hn::Max(least_, x);  // x86's max returns its second argument if either is NaN
    } else {
      x = hn::IfThenElse(hn::Lt(x, least_), least_, x);
    }
    const auto shifted = hn::MulAdd(x, log2e, shifter_);  // n + bias, in the low bits
    x = hn::MulSub(x, log2e, hn::Sub(shifted, shifter_));
    return shifted;
  }

  HWY_INLINE static Vector<Real> times_power(Vector<Real> y, Vector<Real> shifted, Vector<Real>) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<Real>>{}, shifted);
    return hn::Mul(y, hn::BitCast(Tag<Real>{}, hn::ShiftLeft<fraction_bits>(bits)));
  }
#endif

  Vector<Real> shifter_;
  Vector<Real> least_;
  Vector<Real> coefficients_[terms];
};

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
