// Reductions over absolute values and norms, for proving that a tile is negligible or finite.

#if defined(HEED_CPU_NORMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_NORMS_INL
#undef HEED_CPU_NORMS_INL
#else
#define HEED_CPU_NORMS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <class Real>
Real max_gap(const Real* scores, std::int64_t key_count, std::int64_t queries,
             const Real* row_maxes, Real limit) {
  const Tag<Real> d;
  const auto none = hn::Set(d, lowest<Real>);
  auto of_all = none;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto row_max = hn::Load(d, row_maxes + lane);
    const auto in_use = first_lanes<Real>(queries - lane);
    auto most = none;
    // From both ends at once, as one of them is the nearest key, which settles most panels.
    for (std::int64_t key = 0; 2 * key < key_count; ++key) {
      const auto up = hn::Sub(hn::Load(d, scores + key * panel_pitch<Real> + lane), row_max);
      const auto down =
          hn::Sub(hn::Load(d, scores + (key_count - 1 - key) * panel_pitch<Real> + lane), row_max);
      const auto below = hn::And(hn::Lt(up, hn::Set(d, limit)), hn::Lt(down, hn::Set(d, limit)));
      if (!hn::AllFalse(d, hn::AndNot(below, in_use))) return highest<Real>;
      most = hn::Max(most, hn::Max(up, down));
    }
    of_all = hn::Max(of_all, hn::IfThenElse(in_use, most, none));
  }
  return hn::GetLane(hn::MaxOfLanes(d, of_all));
}

template <class Real>
Real min_abs(const Real* panel, std::int64_t rows, std::int64_t queries) {
  const Tag<Real> d;
  const auto none = hn::Set(d, highest<Real>);
  auto of_all = none;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    auto least = none;
#pragma GCC unroll 2
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto x = hn::Abs(hn::Load(d, panel + row * panel_pitch<Real> + lane));
      least = hn::Min(least, hn::IfThenElse(hn::IsNaN(x), none, x));
    }
    of_all = hn::Min(of_all, hn::IfThenElse(first_lanes<Real>(queries - lane), least, none));
  }
  return hn::GetLane(hn::MinOfLanes(d, of_all));
}

template <class Real>
Real max_squared_norm(Rows<Real> from, std::int64_t rows, std::int64_t columns) {
  const Tag<Real> d;
  const std::int64_t whole = columns / lanes<Real> * lanes<Real>;
  Real most = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    auto sums = hn::Zero(d);
    for (std::int64_t column = 0; column < whole; column += lanes<Real>) {
      const auto x = hn::LoadU(d, from[row] + column);
      sums = hn::MulAdd(x, x, sums);
    }
    Real sum = hn::GetLane(hn::SumOfLanes(d, sums));
    for (std::int64_t column = whole; column < columns; ++column)
      sum += from[row][column] * from[row][column];
    if (is_nan(sum)) return highest<Real>;
    most = std::max(most, sum);
  }
  return most;
}

template <class Real>
bool has_non_finite(Rows<Real> from, std::int64_t rows, std::int64_t columns) {
  const Tag<Real> d;
  const std::int64_t whole = columns / lanes<Real> * lanes<Real>;
  auto residue = hn::Zero(d);  // x - x is 0 unless x is infinite or NaN
  for (std::int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 2
    for (std::int64_t column = 0; column < whole; column += lanes<Real>) {
      const auto x = hn::LoadU(d, from[row] + column);
      residue = hn::Or(residue, hn::Sub(x, x));
    }
    for (std::int64_t column = whole; column < columns; ++column) {
      const auto x = hn::Set(d, from[row][column]);
      residue = hn::Or(residue, hn::Sub(x, x));
    }
  }
  return !hn::AllFalse(d, hn::IsNaN(residue));
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
