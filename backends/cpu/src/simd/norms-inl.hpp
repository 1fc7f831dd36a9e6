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
Real min_abs(const Real* panel, std::int64_t rows, std::int64_t queries) {
  const Tag<Real> d;
  const auto none = hn::Set(d, highest<Real>);
  auto of_all = none;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    auto least = none;
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto x = hn::Abs(hn::Load(d, panel + row * panel_pitch<Real> + lane));
      least = hn::Min(least, hn::IfThenElse(hn::IsNaN(x), none, x));
    }
    const auto in_use =
        hn::FirstN(d, static_cast<std::size_t>(std::min(queries - lane, lanes<Real>)));
    of_all = hn::Min(of_all, hn::IfThenElse(in_use, least, none));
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

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
