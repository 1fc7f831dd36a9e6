// The shape of a panel on one Highway target. Like all -inl files, it is included once a target.

#if defined(HEED_CPU_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_PANEL_INL
#undef HEED_CPU_PANEL_INL
#else
#define HEED_CPU_PANEL_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/src/simd/tile_ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
using Tag = hn::ScalableTag<Real>;
template <class Real>
using Vector = hn::Vec<Tag<Real>>;

template <class Real>
inline constexpr std::int64_t lanes = hn::MaxLanes(Tag<Real>{});

inline constexpr bool has_32_registers = HWY_ARCH_ARM_A64 || lanes<float> == 16;

/// At least 4, as a TileFunction takes 16 bytes at a time even on Highway's one-lane target.
template <class Real>
inline constexpr std::int64_t panel_pitch = std::max<std::int64_t>(panel_vectors * lanes<Real>, 4);

template <class Real>
HWY_INLINE auto first_lanes(std::int64_t count) {
  return hn::FirstN(Tag<Real>{}, static_cast<std::size_t>(std::min(count, lanes<Real>)));
}

/// Calls `function<N>(arguments...)`, N being the number of vectors that hold `queries`.
#define HEED_CPU_CALL_FOR_VECTORS(function, queries, ...) \
  ((queries) > 2 * lanes<Real> ? function<3>(__VA_ARGS__) \
   : (queries) > lanes<Real>   ? function<2>(__VA_ARGS__) \
                               : function<1>(__VA_ARGS__))

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
