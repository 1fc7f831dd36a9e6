// The kernels of the eight variants whose assembly scripts/gpu-compile checks. With
// HEED_ONLY_VARIANT it has all the 16-bit kernels of that variant, and otherwise a sample of each.

#include <concepts>

#include "kernels.hpp"

namespace heed::test {

/// The sm_90a build has its own kernels only for prefill.
#if defined(HEED_TARGET_sm_90a)
constexpr bool has_wgmma = true;
#else
constexpr bool has_wgmma = false;
#endif

template <class Variant, int HeadDim, class T = bfloat16, Caching Caches = Caching::plain>
void fast_kernels(const void* arguments) {
  using Of = Kernels<Variant, T, HeadDim, Caches>;
  if constexpr (Of::has_prefill) Of::prefill(arguments);
  if constexpr (Of::has_decode && !has_wgmma) Of::decode(arguments);
}

template <class Variant, int HeadDim, class T = bfloat16, Caching Caches = Caching::plain>
void all_kernels(const void* arguments) {
  using Of = Kernels<Variant, T, HeadDim, Caches>;
  fast_kernels<Variant, HeadDim, T, Caches>(arguments);
  if constexpr (Of::has_prefill) Of::prefill_redo(arguments);
  if constexpr (Of::has_decode && !has_wgmma) Of::decode_redo(arguments);
}

#if defined(HEED_ONLY_VARIANT)
template <int... HeadDims>
void at_head_dims(const void* arguments) {
  (all_kernels<HEED_ONLY_VARIANT, HeadDims>(arguments), ...);
}

void compile(const void* arguments) {
  at_head_dims<64, 96, 128, 192, 256, 576>(arguments);
  Kernels<HEED_ONLY_VARIANT, bfloat16, 64>::backward(arguments);
  Kernels<HEED_ONLY_VARIANT, bfloat16, 128>::backward(arguments);
  if constexpr (std::same_as<HEED_ONLY_VARIANT, Causal>) {
    Kernels<Causal, float16, 128>::backward(arguments);
    // Without wgmma, the backward kernels spill at this head dim.
    if constexpr (has_wgmma) Kernels<Causal, bfloat16, 256>::backward(arguments);
  }
}
#else
void compile(const void* arguments) {
  fast_kernels<Causal, 128>(arguments);
  fast_kernels<Alibi, 128>(arguments);
  fast_kernels<Documents, 128>(arguments);
  fast_kernels<Dense, 128>(arguments);
#if defined(HEED_TARGET_sm_90a)  // whose loops have a limit for each variant
  fast_kernels<Plain, 128>(arguments);
  fast_kernels<SoftCapped, 128>(arguments);
  fast_kernels<Window, 128>(arguments);
  fast_kernels<Relative, 128>(arguments);
#endif

  fast_kernels<Alibi, 64, float16, Caching::stored>(arguments);
  fast_kernels<Causal, 96>(arguments);
  fast_kernels<Causal, 192>(arguments);
  fast_kernels<Causal, 256, float16>(arguments);
  fast_kernels<Causal, 576, bfloat16, Caching::stored>(arguments);
  Kernels<Causal, bfloat16, 64>::backward(arguments);
  Kernels<Learned, bfloat16, 128>::backward(arguments);
#if defined(HEED_TARGET_sm_80)
  Kernels<Causal, float, 64>::prefill(arguments);
#endif
}
#endif

}  // namespace heed::test
