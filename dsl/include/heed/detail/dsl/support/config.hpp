#pragma once

// What Heed asks of the compiler.

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error \
    "Heed masks with true infinities: compile this file without -ffast-math or -ffinite-math-only."
#elif defined(__ASSOCIATIVE_MATH__)
#error \
    "Heed rounds by sums that must keep their order: compile this file with -fno-associative-math."
#endif

#define HEED_DETAIL_PRAGMA(words) _Pragma(#words)

// Opens a block whose sums must keep their order. Clang has no macro that tells if they would.
#if defined(__clang__) && !defined(__NVCC__)
#define HEED_DETAIL_KEEP_ORDER _Pragma("clang fp reassociate(off)")
#else
#define HEED_DETAIL_KEEP_ORDER
#endif

// Marks a function that kernels call. Kokkos has the same macro, but expressions and the compiled
// tile arithmetic do not include Kokkos.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define HEED_DETAIL_FUNCTION __host__ __device__ inline
#else
#define HEED_DETAIL_FUNCTION inline
#endif

// Precedes such a function template if host code may pass it a host-only callable, which nvcc would
// otherwise warn of.
#if defined(__NVCC__)
#define HEED_DETAIL_FOR_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define HEED_DETAIL_FOR_EITHER_SIDE
#endif

namespace heed::detail {

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define HEED_DETAIL_ON_DEVICE 1
#else
#define HEED_DETAIL_ON_DEVICE 0
#endif

/// False, but only once instantiated: for a static_assert in the branch that handles a misuse.
template <class...>
inline constexpr bool never = false;

}  // namespace heed::detail
