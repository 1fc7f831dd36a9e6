#include "loops.hpp"

#include <benchmark/benchmark.h>

// As in the library, vectors are kept in arrays, and so must have a size.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace heed::detail::bench::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;

double spin_fmas(std::size_t rounds) {
  // Enough independent chains to fill every FMA unit, with room for the two constants.
  constexpr int chains = HWY_ARCH_ARM_A64 ? 24 : 12;
  const Tag d;
  // GCC 12 may drop the store to a float that goes through benchmark::DoNotOptimize.
  const volatile float half = 0.5F;
  const auto factor = hn::Set(d, half);
  hn::Vec<Tag> sums[chains];
#pragma GCC unroll 24
  for (int i = 0; i < chains; ++i) sums[i] = hn::Set(d, half + static_cast<float>(i));
  for (std::size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& chain : sums) chain = hn::MulAdd(factor, factor, chain);
  }
  auto total = hn::Zero(d);
#pragma GCC unroll 24
  for (const auto& chain : sums) total = hn::Add(total, chain);
  ::benchmark::DoNotOptimize(hn::GetLane(hn::SumOfLanes(d, total)));
  return 2.0 * chains * static_cast<double>(rounds * hn::Lanes(d));
}

float sum(const float* data, std::size_t count) {
  const Tag d;
  hn::Vec<Tag> sums[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  for (const float* const end = data + count; data != end;) {
#pragma GCC unroll 4
    for (auto& chain : sums) {
      chain = hn::Add(chain, hn::LoadU(d, data));
      data += hn::Lanes(d);
    }
  }
  return hn::GetLane(
      hn::SumOfLanes(d, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]))));
}

}  // namespace heed::detail::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
// Highway has the bfloat16 dot product only from 1.2, so these loops use the intrinsics.
#if HWY_ARCH_X86_64
#include <immintrin.h>
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
#include <arm_neon.h>
#include <sys/auxv.h>
#endif

namespace heed::detail::bench {

#if HWY_ARCH_X86_64
namespace {

[[gnu::target("avx512f,avx512bf16")]] double spin_dots(std::size_t rounds) {
  constexpr int chains = 24;
  const volatile float half = 0.5F;
  const __m512bh pairs = _mm512_cvtne2ps_pbh(_mm512_set1_ps(half), _mm512_set1_ps(half));
  __m512 sums[chains];
#pragma GCC unroll 24
  for (int i = 0; i < chains; ++i) sums[i] = _mm512_set1_ps(half + static_cast<float>(i));
  for (std::size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& chain : sums) chain = _mm512_dpbf16_ps(chain, pairs, pairs);
  }
#pragma GCC unroll 24
  for (const auto& chain : sums) ::benchmark::DoNotOptimize(_mm512_cvtss_f32(chain));
  return 2.0 * chains * 32 * static_cast<double>(rounds);  // 32 products an instruction
}

}  // namespace

Spin bfloat16_spin() { return __builtin_cpu_supports("avx512bf16") ? spin_dots : nullptr; }
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
namespace {

[[gnu::target("arch=armv8.2-a+bf16")]] double spin_dots(std::size_t rounds) {
  constexpr int chains = 24;
  const volatile float half = 0.5F;
  const bfloat16x8_t pairs =
      vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(vdupq_n_f32(half)), vdupq_n_f32(half));
  float32x4_t sums[chains];
#pragma GCC unroll 24
  for (int i = 0; i < chains; ++i) sums[i] = vdupq_n_f32(half + static_cast<float>(i));
  for (std::size_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& chain : sums) chain = vbfdotq_f32(chain, pairs, pairs);
  }
#pragma GCC unroll 24
  for (const auto& chain : sums) ::benchmark::DoNotOptimize(vaddvq_f32(chain));
  return 2.0 * chains * 8 * static_cast<double>(rounds);  // 8 products an instruction
}

}  // namespace

Spin bfloat16_spin() { return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0 ? spin_dots : nullptr; }
#else
Spin bfloat16_spin() { return nullptr; }
#endif

HWY_EXPORT(spin_fmas);
HWY_EXPORT(sum);

double spin_fmas(std::size_t rounds) { return HWY_DYNAMIC_DISPATCH(spin_fmas)(rounds); }
float sum(const float* data, std::size_t count) { return HWY_DYNAMIC_DISPATCH(sum)(data, count); }

}  // namespace heed::detail::bench
#endif
