// Loads a vector of any element type, widened to the accumulation type.

#if defined(HEED_CPU_WIDEN_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_WIDEN_INL
#undef HEED_CPU_WIDEN_INL
#else
#define HEED_CPU_WIDEN_INL
#endif

#include <hwy/highway.h>

#include <concepts>
#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"
#include "cpu/src/simd/row_ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

/// Highway's emulation of float16, on other targets, knows neither infinity nor NaN.
inline constexpr bool has_float16_instructions =
    HWY_ARCH_ARM_A64 ? HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
                     : HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

/// Whether `load_vector` has a case for T. Any other type is converted one entry at a time.
template <class Real, class T>
inline constexpr bool converts_in_vectors =
    std::same_as<Real, T> ||
    (std::same_as<Real, float> &&
     (std::same_as<T, bfloat16> || std::same_as<T, std::int8_t> ||
      ((std::same_as<T, float16> || std::same_as<T, float8_e4m3>) && has_float16_instructions)));

/// Loads fp8 entries with their bits where a float16 has them. The sign also fills the top bit of
/// the exponent, which fp8 lacks.
template <class Words>
HWY_INLINE auto load_shifted(Words words, const float8_e4m3* from) {
  const auto bytes =
      hn::LoadU(hn::Rebind<std::int8_t, Words>{}, reinterpret_cast<const std::int8_t*>(from));
  return hn::ShiftLeft<7>(hn::PromoteTo(words, bytes));
}

inline constexpr std::int16_t top_exponent_bit = 0x4000;

/// Loads fp8 entries as the bits of float16 numbers, which lack `fp8_factor`.
template <class Words>
HWY_INLINE auto load_as_float16(Words words, const float8_e4m3* from) {
  const auto shifted = load_shifted(words, from);
  // The top bit of the exponent should be set just for NaN. Adding one in the last place carries
  // into that bit just for NaN, so that is when the two differ there.
  const auto carried = hn::Add(shifted, hn::Set(words, 0x80));
  return hn::Xor(shifted, hn::And(carried, hn::Set(words, top_exponent_bit)));
}

template <class Real, class T>
HWY_INLINE Vector<Real> load_vector(const T* from) {
  const Tag<Real> d;
  if constexpr (std::same_as<T, float16>) {
    const hn::Rebind<hwy::float16_t, Tag<Real>> narrow;
    return hn::PromoteTo(d, hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (std::same_as<T, bfloat16>) {
    const hn::Rebind<std::uint16_t, Tag<Real>> narrow;
    const auto bits = hn::LoadU(narrow, reinterpret_cast<const std::uint16_t*>(from));
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToSigned<Tag<Real>>{}, bits)));
  } else if constexpr (std::same_as<T, std::int8_t>) {
    const auto narrow = hn::LoadU(hn::Rebind<std::int8_t, Tag<Real>>{}, from);
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<Tag<Real>>{}, narrow));
  } else if constexpr (std::same_as<T, float8_e4m3>) {
    const auto bits = load_as_float16(hn::Rebind<std::int16_t, Tag<Real>>{}, from);
    const auto small = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, Tag<Real>>{}, bits));
    return hn::Mul(small, hn::Set(d, fp8_factor));
  } else {
    return hn::LoadU(d, from);
  }
}

/// RowOps::widen_fp8. NaN is rare, so this first only looks out for it, which takes fewer
/// instructions.
template <class Real>
void widen_fp8(RowList list, std::int64_t padded_dim, Rows<float16> to, RowPrefetcher prefetcher) {
  const hn::Repartition<std::uint8_t, Tag<Real>> bytes;
  const hn::Repartition<std::int16_t, Tag<Real>> words;
  const hn::Rebind<std::int16_t, Tag<Real>> few_words;
  constexpr std::int64_t step = lanes<Real> * std::int64_t{sizeof(Real)};
  const auto row = [&](std::int64_t n) { return static_cast<const float8_e4m3*>(list.rows[n]); };
  const auto bits = [&](std::int64_t n) { return reinterpret_cast<std::int16_t*>(to[n]); };

  prefetcher.pace(list.count);
  std::int64_t done = padded_dim / step * step;
  auto most = hn::Zero(bytes);  // of the entries with their signs shifted out
  for (std::int64_t n = 0; n < list.count; ++n) {
    prefetcher.advance();
    const float8_e4m3* const from = row(n);
    for (std::int64_t f = 0; f < done; f += step) {
      const auto entries = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from + f));
      most = hn::Max(most, hn::Add(entries, entries));
#pragma GCC unroll 2
      for (std::int64_t half = 0; half < step; half += step / 2) {
        const auto shifted = load_shifted(words, from + f + half);
        hn::StoreU(hn::AndNot(hn::Set(words, top_exponent_bit), shifted), words,
                   bits(n) + f + half);
      }
    }
  }
  if (!hn::AllFalse(bytes, hn::Eq(most, hn::Set(bytes, 0xfe)))) done = 0;
  for (std::int64_t f = done; f < padded_dim; f += lanes<Real>) {
    for (std::int64_t n = 0; n < list.count; ++n)
      hn::StoreU(load_as_float16(few_words, row(n) + f), few_words, bits(n) + f);
  }
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
