// The online softmax step on a panel, and the scaling of panels.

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

/// Whether every weight of a tile would underflow to 0. A NaN score makes it false.
template <int Vectors, class Real>
HWY_INLINE bool all_underflow(const Real* scores, std::int64_t key_count, const Real* row_maxes) {
  const Tag<Real> d;
  auto all = hn::FirstN(d, lanes<Real>);
  for (std::int64_t key = 0; key < key_count; ++key) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const auto score = hn::Load(d, scores + key * panel_pitch<Real> + v * lanes<Real>);
      all = hn::And(all, Exponential<Real>::underflows(
                             hn::Sub(score, hn::Load(d, row_maxes + v * lanes<Real>))));
    }
  }
  return hn::AllTrue(d, all);
}

/// Raises the row max, and sets `rescale` to e^(old max - new max). A NaN score may or may not
/// become the row max; either way it makes the row sum NaN.
template <int Vectors, class Real>
HWY_INLINE void update_row_max(const Real* scores, std::int64_t key_count,
                               SoftmaxState<Real> state) {
  const Tag<Real> d;
  Vector<Real> row_maxes[Vectors];
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) row_maxes[v] = hn::Load(d, state.row_max + v * lanes<Real>);
  // Keys are taken in pairs, one from each end, which halves the dependency chain of maxima.
  for (std::int64_t key = 0; 2 * key < key_count; ++key) {
    const Real* const up = scores + key * panel_pitch<Real>;
    const Real* const down = scores + (key_count - 1 - key) * panel_pitch<Real>;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const auto pair =
          hn::Max(hn::Load(d, up + v * lanes<Real>), hn::Load(d, down + v * lanes<Real>));
      row_maxes[v] = hn::Max(row_maxes[v], pair);
    }
  }
  const Exponential<Real> exponential(0);
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    const std::int64_t lane = v * lanes<Real>;
    Vector<Real> factor[] = {hn::Sub(hn::Load(d, state.row_max + lane), row_maxes[v])};
    exponential(factor);
    hn::Store(factor[0], d, state.rescale + lane);
    hn::Store(row_maxes[v], d, state.row_max + lane);
  }
}

template <class Real>
bool softmax_step(Real* scores, std::int64_t key_count, std::int64_t queries, int headroom,
                  SoftmaxState<Real> state) {
  // Under a causal mask the last key is the nearest, so testing it first settles most tiles.
  const Real* const last = scores + (key_count - 1) * panel_pitch<Real>;
  if (HEED_CPU_CALL_FOR_VECTORS(all_underflow, queries, last, 1, state.row_max) &&
      HEED_CPU_CALL_FOR_VECTORS(all_underflow, queries, scores, key_count, state.row_max)) {
    return false;
  }
  HEED_CPU_CALL_FOR_VECTORS(update_row_max, queries, scores, key_count, state);
  const Tag<Real> d;
  const Exponential<Real> exponential(headroom);
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto row_max = hn::Load(d, state.row_max + lane);
    auto row_sum = hn::Zero(d);
    const Rows<Real> rows{scores + lane, panel_pitch<Real>};
    exponential.for_each(
        key_count,
        [&](std::int64_t key) HWY_ATTR { return hn::Sub(hn::Load(d, rows[key]), row_max); },
        [&](std::int64_t key, Vector<Real> weight) HWY_ATTR {
          hn::Store(weight, d, rows[key]);
          row_sum = hn::Add(row_sum, weight);
        });
    const auto before = hn::Load(d, state.row_sum + lane);
    hn::Store(hn::MulAdd(before, hn::Load(d, state.rescale + lane), row_sum), d,
              state.row_sum + lane);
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
  std::uint64_t non_finite = 0;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto factor = hn::Load(d, factors + lane);
    auto residue = hn::Zero(bits);  // x - x is 0 unless x is infinite or NaN
#pragma GCC unroll 4
    for (std::int64_t row = 0; row < rows; ++row) {
      Real* const entry = panel + row * panel_pitch<Real> + lane;
      const auto x = hn::Mul(hn::Load(d, entry), factor);
      hn::Store(x, d, entry);
      residue = hn::Or(residue, hn::BitCast(bits, hn::Sub(x, x)));
    }
    std::uint8_t flags[8] = {};
    hn::StoreMaskBits(d, hn::IsNaN(hn::BitCast(d, residue)), flags);
    non_finite |= (flags[0] | std::uint64_t{flags[1]} << 8) << lane;
  }
  return non_finite & ((1ULL << queries) - 1);
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
