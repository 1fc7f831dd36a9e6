// The online softmax.

#if defined(HEED_CPU_SOFTMAX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_SOFTMAX_INL
#undef HEED_CPU_SOFTMAX_INL
#else
#define HEED_CPU_SOFTMAX_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/src/simd/exponential-inl.hpp"
#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

/// Whether every weight of a tile would be 0. A NaN score would not be.
template <int Vectors, class Real>
HWY_INLINE bool all_vanish(const Real* scores, std::int64_t key_count, const Real* peaks) {
  const Tag<Real> d;
  auto all = hn::FirstN(d, lanes<Real>);
  for (std::int64_t key = 0; key < key_count; ++key) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const auto score = hn::Load(d, scores + key * panel_pitch<Real> + v * lanes<Real>);
      all = hn::And(
          all, Exponential<Real>::vanishes(hn::Sub(score, hn::Load(d, peaks + v * lanes<Real>))));
    }
  }
  return hn::AllTrue(d, all);
}

/// A NaN score may or may not become the peak; either way it makes the total NaN.
template <int Vectors, class Real>
HWY_INLINE void raise_peaks(const Real* scores, std::int64_t key_count, SoftmaxState<Real> state) {
  const Tag<Real> d;
  Vector<Real> peaks[Vectors];
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) peaks[v] = hn::Load(d, state.peak + v * lanes<Real>);
  // A row from each end at a time, which halves the chain of maxima.
  for (std::int64_t key = 0; 2 * key < key_count; ++key) {
    const Real* const up = scores + key * panel_pitch<Real>;
    const Real* const down = scores + (key_count - 1 - key) * panel_pitch<Real>;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const auto pair =
          hn::Max(hn::Load(d, up + v * lanes<Real>), hn::Load(d, down + v * lanes<Real>));
      peaks[v] = hn::Max(peaks[v], pair);
    }
  }
  const Exponential<Real> exponential(0);
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    const std::int64_t lane = v * lanes<Real>;
    Vector<Real> factor[] = {hn::Sub(hn::Load(d, state.peak + lane), peaks[v])};
    exponential(factor);
    hn::Store(factor[0], d, state.rescale + lane);
    hn::Store(peaks[v], d, state.peak + lane);
  }
}

/// Turns `Count` rows of one vector into weights, and returns `total` plus their sum.
template <int Count, class Real>
HWY_INLINE Vector<Real> weigh(const Exponential<Real>& exponential, Real* scores, Vector<Real> peak,
                              Vector<Real> total) {
  const Tag<Real> d;
  Vector<Real> x[Count];
#pragma GCC unroll 4
  for (int i = 0; i < Count; ++i) x[i] = hn::Sub(hn::Load(d, scores + i * panel_pitch<Real>), peak);
  exponential(x);
#pragma GCC unroll 4
  for (int i = 0; i < Count; ++i) {
    hn::Store(x[i], d, scores + i * panel_pitch<Real>);
    total = hn::Add(total, x[i]);
  }
  return total;
}

template <class Real>
bool soften(Real* scores, std::int64_t key_count, std::int64_t queries, int headroom,
            SoftmaxState<Real> state) {
  // The last key is the nearest to a row that looks back, so it alone settles most tiles.
  const Real* const last = scores + (key_count - 1) * panel_pitch<Real>;
  if (HEED_CPU_CALL_FOR_WIDTH(all_vanish, queries, last, 1, state.peak) &&
      HEED_CPU_CALL_FOR_WIDTH(all_vanish, queries, scores, key_count, state.peak)) {
    return false;
  }
  HEED_CPU_CALL_FOR_WIDTH(raise_peaks, queries, scores, key_count, state);
  const Tag<Real> d;
  const Exponential<Real> exponential(headroom);
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto peak = hn::Load(d, state.peak + lane);
    auto total = hn::Zero(d);
    const Rows<Real> rows{scores + lane, panel_pitch<Real>};
    std::int64_t key = 0;
    if constexpr (has_32_registers) {
      for (; key + 4 <= key_count; key += 4) total = weigh<4>(exponential, rows[key], peak, total);
    }
#pragma GCC unroll 4
    for (; key < key_count; ++key) total = weigh<1>(exponential, rows[key], peak, total);
    const auto before = hn::Load(d, state.total + lane);
    hn::Store(hn::MulAdd(before, hn::Load(d, state.rescale + lane), total), d, state.total + lane);
  }
  return true;
}

template <class Real>
void scale(Real* panel, std::int64_t rows, std::int64_t queries, Real factor) {
  const Tag<Real> d;
  const auto factors = hn::Set(d, factor);
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
#pragma GCC unroll 4
    for (std::int64_t row = 0; row < rows; ++row) {
      Real* const entry = panel + row * panel_pitch<Real> + lane;
      hn::Store(hn::Mul(hn::Load(d, entry), factors), d, entry);
    }
  }
}

template <class Real>
std::uint64_t scale_columns(Real* panel, std::int64_t rows, std::int64_t queries,
                            const Real* factors) {
  const Tag<Real> d;
  const hn::RebindToUnsigned<Tag<Real>> bits;
  std::uint64_t irregular = 0;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto factor = hn::Load(d, factors + lane);
    auto residue = hn::Zero(bits);  // x - x is 0 unless x is infinite or NaN
    for (std::int64_t row = 0; row < rows; ++row) {
      Real* const entry = panel + row * panel_pitch<Real> + lane;
      const auto x = hn::Mul(hn::Load(d, entry), factor);
      hn::Store(x, d, entry);
      residue = hn::Or(residue, hn::BitCast(bits, hn::Sub(x, x)));
    }
    std::uint8_t flags[8] = {};
    hn::StoreMaskBits(d, hn::IsNaN(hn::BitCast(d, residue)), flags);
    irregular |= (flags[0] | std::uint64_t{flags[1]} << 8) << lane;
  }
  return irregular & ((1ULL << queries) - 1);
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
