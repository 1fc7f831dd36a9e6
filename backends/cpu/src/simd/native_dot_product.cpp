// The instructions themselves. Highway has them only from its version 1.2.

#include <hwy/base.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cpu/src/simd/dot_product.hpp"

#if defined(__x86_64__)
#include <immintrin.h>

HWY_PUSH_ATTRIBUTES("avx512f,avx512bf16")
#include "cpu/src/simd/pair_product.hpp"

namespace heed::detail::cpu {
namespace {

struct Instruction {
  static constexpr const char* name = "VDPBF16PS";
  using Floats [[gnu::vector_size(64)]] = float;
  using Pairs [[gnu::vector_size(64)]] = Pair;

  [[gnu::always_inline]] static Floats dot(Floats sums, Pairs a, Pairs b) {
    return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
  [[gnu::always_inline]] static Floats fma(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
  }
};

}  // namespace
}  // namespace heed::detail::cpu
HWY_POP_ATTRIBUTES

#define HEED_CPU_HAS_DOT_PRODUCT __builtin_cpu_supports("avx512bf16")

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

#include "cpu/src/simd/pair_product.hpp"

namespace heed::detail::cpu {
namespace {

struct Instruction {
  static constexpr const char* name = "BFDOT";
  using Floats [[gnu::vector_size(16)]] = float;
  using Pairs [[gnu::vector_size(16)]] = Pair;

  [[gnu::always_inline]] static Floats dot(Floats sums, Pairs a, Pairs b) {
    // The compilers spell the intrinsic's target attribute differently, and by version. This
    // architecture lets the assembler take the rest of the file too, whatever -march is.
    asm(".arch armv8.6-a+sve2\n\tbfdot %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
  }
  [[gnu::always_inline]] static Floats fma(Floats a, Floats b, Floats c) {
    asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
  }
};

}  // namespace
}  // namespace heed::detail::cpu

// This bit is HWCAP2_BF16, which older C libraries do not name.
#define HEED_CPU_HAS_DOT_PRODUCT ((getauxval(AT_HWCAP2) & 1U << 14) != 0)
#endif

namespace heed::detail::cpu {

const DotProduct<float>* native_dot_product() {
#if defined(HEED_CPU_HAS_DOT_PRODUCT)
  using Kernel = PairKernel<Instruction>;
  static constexpr DotProduct<float> native{Instruction::name, Kernel::lanes, Kernel::multiply};
  if (HEED_CPU_HAS_DOT_PRODUCT) return &native;
#endif
  return nullptr;
}

}  // namespace heed::detail::cpu
