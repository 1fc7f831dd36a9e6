#pragma once

// Function multiversioning: a loop in the user's file is compiled once for each instruction set and
// chosen at run time, so that nobody needs -march.

#include "heed/detail/cpu/kernel.hpp"

// Precedes a loop whose iterations are independent, and asks for vectors of `lanes` elements.
#if defined(_OPENMP)
#define HEED_DETAIL_SIMD(lanes) HEED_DETAIL_PRAGMA(omp simd simdlen(lanes))
#elif defined(__clang__)
#define HEED_DETAIL_SIMD(lanes) _Pragma("clang loop vectorize(assume_safety)")
#else
#define HEED_DETAIL_SIMD(lanes) _Pragma("GCC ivdep")
#endif

// A pair that encloses code with HEED_DETAIL_SIMD loops. It silences Clang's warning about a loop
// that could not be vectorised, such as one that calls the C library.
#if defined(__clang__)
#define HEED_DETAIL_BEGIN_LOOPS \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wpass-failed\"")
#define HEED_DETAIL_END_LOOPS _Pragma("clang diagnostic pop")
#else
#define HEED_DETAIL_BEGIN_LOOPS
#define HEED_DETAIL_END_LOOPS
#endif

namespace heed::detail::cpu {

/// A compiler barrier for the start of a function whose only effects are a loop's stores. GCC 12
/// can rewrite a load in that loop to an address that it later takes for null, conclude that the
/// function does nothing, and drop the calls to it.
[[gnu::always_inline]] inline void keep_effects() { __asm__ volatile("" ::: "memory"); }

HEED_DETAIL_BEGIN_LOOPS

template <class Loop, class... Arguments>
[[gnu::flatten]] void run_baseline(const Arguments&... arguments) {
  keep_effects();
  Loop::template run<16>(arguments...);
}

#if defined(__x86_64__)
template <class Loop, class... Arguments>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(const Arguments&... arguments) {
  keep_effects();
  Loop::template run<32>(arguments...);
}

template <class Loop, class... Arguments>
[[gnu::flatten, gnu::target("avx2,fma,avx512f,avx512vl,avx512dq,avx512bw")]] void run_avx512(
    const Arguments&... arguments) {
  keep_effects();
  Loop::template run<64>(arguments...);
}
#endif

HEED_DETAIL_END_LOOPS

/// Calls `Loop::run<bytes in a vector>(arguments...)`, compiled for `isa`.
template <class Loop, class... Arguments>
void run_clone([[maybe_unused]] Isa isa, const Arguments&... arguments) {
#if defined(__x86_64__)
  if (isa == Isa::avx512) return run_avx512<Loop>(arguments...);
  if (isa == Isa::avx2) return run_avx2<Loop>(arguments...);
#endif
  run_baseline<Loop>(arguments...);
}

}  // namespace heed::detail::cpu
