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
    (std::same_as<Real, float> && (std::same_as<T, bfloat16> || std::same_as<T, std::int8_t> ||
                                   (std::same_as<T, float16> && has_float16_instructions)));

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
  } else {
    return hn::LoadU(d, from);
  }
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
