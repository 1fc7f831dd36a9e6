#pragma once

#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/support/config.hpp"
#include "heed/dsl/float16.hpp"

// The kernel is device code for a GPU compiler, and ordinary code for any other, which is how the
// tests run it on a CPU. Its arrays are registers only if every loop over them is unrolled.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define HEED_DETAIL_KERNEL __device__ inline __attribute__((always_inline))
#define HEED_DETAIL_UNROLL _Pragma("unroll")
#define HEED_DETAIL_ROLLED _Pragma("unroll 1")
#define HEED_DETAIL_UNROLL_BY(count) HEED_DETAIL_PRAGMA(unroll count)
#else
#define HEED_DETAIL_KERNEL inline
#define HEED_DETAIL_UNROLL
#define HEED_DETAIL_ROLLED
#define HEED_DETAIL_UNROLL_BY(count)
#endif

namespace heed::detail::gpu {

/// The element types for which the architectures have matrix instructions.
template <class T>
concept MatrixCoreElement = std::same_as<T, float16> || std::same_as<T, bfloat16>;

/// The kernel that MMA traits are sized for.
enum class Role { prefill, decode, backward };

/// Bytes from the start of team scratch.
using Address = std::uint32_t;

/// Adjacent values that move as one.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Pack {
  T values[Count];
};

/// Returns `x`, hidden from the optimiser. Whatever is computed from the result stays where it is
/// written, and is not hoisted out of the main loop, where it would occupy registers throughout.
template <class Word>
HEED_DETAIL_KERNEL Word opaque(Word x) {
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+r"(x));
#elif defined(__HIP_DEVICE_COMPILE__)
  asm volatile("" : "+v"(x));
#endif
  return x;
}

/// Makes the compiler compute `x` by this point, rather than just before its next use.
template <class Real>
HEED_DETAIL_KERNEL void pin([[maybe_unused]] Real& x) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof x == 4) asm volatile("" : "+f"(x));
#endif
}

/// The largest head dim that is decoded on matrix cores, by sliced_mma.hpp. It is that of latent
/// attention: 512 latent features and 64 rotary ones.
inline constexpr int sliced_head_dim = 576;

/// The features that one hardware warp multiplies: all of them, or a quarter if the head is sliced.
template <int HeadDim>
inline constexpr int slice_dim = HeadDim == sliced_head_dim ? HeadDim / 4 : HeadDim;

template <class Mma>
inline constexpr int hardware_lanes = Mma::lanes / Mma::slices;

/// The warps of the smallest decode team, which must hold all the copying threads.
template <class Mma>
inline constexpr int min_decode_warps = (Mma::copying_threads + Mma::lanes - 1) / Mma::lanes;

/// The widest load or store of one thread.
inline constexpr int chunk_bytes = 16;
using Chunk = Pack<std::uint32_t, 4>;

}  // namespace heed::detail::gpu
