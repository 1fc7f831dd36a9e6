#pragma once

// Converts a quantised tile, or one of another 16-bit type, where it lies in scratch. Its chunks
// can then be copied asynchronously, like any others. Each thread converts the chunks that it
// copied itself, so no barrier comes between the two.

#include <concepts>
#include <cstdint>

#include "heed/detail/core/storage.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// Stands for int8 and fp8 alike, so that one copy of the code moves both.
enum class QuantizedByte : std::uint8_t {};

/// Starts to copy a row's scale into scratch as an `Mma::Real`, or stores 0 if it is not `valid`.
template <class Mma>
HEED_DETAIL_KERNEL void copy_scale(typename Mma::arch_type& arch, const OperandRows& stored,
                                   RowSlot slot, int head, bool valid, Address to) {
  using Real = typename Mma::Real;
  const Array& scales = stored.storage.scales;
  if (std::same_as<Real, float> && valid && scales.is_present() &&
      scales.element == element_of<float>) {
    Mma::copy_word(arch, static_cast<const float*>(scales.at(0, slot.block, head, slot.row)), to);
  } else {
    arch.store(to, valid ? stored.scale<Real>(slot, head) : 0);
  }
}

/// Byte n of a word of int8. NVIDIA converts integers at a quarter of the speed of additions, so
/// there the byte is made unsigned and put in the fraction of 2^23, which is then subtracted.
HEED_DETAIL_KERNEL float int8_as_float(std::uint32_t word, int n) {
#if defined(__CUDA_ARCH__)
  return __uint_as_float(__byte_perm(word ^ 0x80808080U, 0x4b000000U, 0x7650 + n)) -
         (0x1p23F + 128);
#else
  return static_cast<std::int8_t>(word >> 8 * n);
#endif
}

/// Byte n of a word of float8_e4m3. Two bytes become float16 at once, and the compiler shares that
/// between them.
HEED_DETAIL_KERNEL float fp8_as_float(std::uint32_t word, int n) {
  const auto half_of = [](std::uint32_t pair, int which) {
    return static_cast<float>(bit_cast<float16>(static_cast<std::uint16_t>(pair >> 16 * which)));
  };
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  std::uint32_t pair = 0;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;"
      : "=r"(pair)
      : "h"(static_cast<std::uint16_t>(word >> 16 * (n / 2))));
  return half_of(pair, n % 2);
#else
  // Adding one carries into the sign bit just for NaN. The sum below therefore moves the sign up by
  // a place, and leaves in the old one the top bit of a float16's exponent, set just for NaN.
  const std::uint32_t bytes = word >> 8 * (n % 2) & 0x00ff00ffU;
  return 0x1p8F * half_of((bytes + ((bytes + 0x00010001U) & 0x01800180U)) << 7, n / 2);
#endif
}

/// `mine` is the thread's ChunkLayout of `Narrow` entries, whose type is `element`. The scale of a
/// quantised row lies after the thread's first chunk of that row.
template <class Mma, class Narrow, class Layout>
HEED_DETAIL_KERNEL void widen_chunks(typename Mma::arch_type& arch, const Layout& mine,
                                     [[maybe_unused]] Element element, Address tile) {
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  constexpr int per_chunk = chunk_bytes / int{sizeof(T)};
  constexpr bool is_quantized = std::same_as<Narrow, QuantizedByte>;
  HEED_DETAIL_ROLLED
  for (int pass = 0; pass < Layout::passes && mine.has_row(pass); ++pass) {
    [[maybe_unused]] Real scale = 1;
    if constexpr (is_quantized)
      scale = arch.template load<Real>(tile + mine.offset(pass, 0, per_chunk));
    HEED_DETAIL_ROLLED
    for (int turn = 0; turn < Layout::turns; ++turn) {
      const Chunk raw = Mma::load_chunk(arch, tile + mine.offset(pass, turn));
      const auto store = [&](const auto& entry) {
        HEED_DETAIL_UNROLL
        for (int first = 0; first < Layout::per_chunk; first += per_chunk) {
          Real numbers[per_chunk];
          HEED_DETAIL_UNROLL
          for (int i = 0; i < per_chunk; ++i) numbers[i] = entry(first + i);
          Mma::store_chunk(arch, bit_cast<Chunk>(rounded<T, per_chunk>(numbers)),
                           tile + mine.offset(pass, turn, first));
        }
      };
      if constexpr (!is_quantized) {
        const auto entries = bit_cast<Pack<Narrow, Layout::per_chunk>>(raw);
        store([&](int i) { return static_cast<Real>(entries.values[i]); });
      } else if (element == element_of<std::int8_t>) {
        store([&](int i) { return scale * int8_as_float(raw.values[i / 4], i % 4); });
      } else {
        store([&](int i) { return scale * fp8_as_float(raw.values[i / 4], i % 4); });
      }
    }
  }
}

}  // namespace heed::detail::gpu
