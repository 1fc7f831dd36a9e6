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
namespace heed::detail::bench {

HWY_EXPORT(spin_fmas);
HWY_EXPORT(sum);

double spin_fmas(std::size_t rounds) { return HWY_DYNAMIC_DISPATCH(spin_fmas)(rounds); }
float sum(const float* data, std::size_t count) { return HWY_DYNAMIC_DISPATCH(sum)(data, count); }

}  // namespace heed::detail::bench
#endif
