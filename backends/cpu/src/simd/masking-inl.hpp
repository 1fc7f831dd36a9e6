// Applies an evaluated mask to scores, and finds the part of a panel that the mask keeps.

#if defined(HEED_CPU_MASKING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_MASKING_INL
#undef HEED_CPU_MASKING_INL
#else
#define HEED_CPU_MASKING_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <int Vectors, class Real>
HWY_INLINE PanelPart kept_part_of(const Real* keep, std::int64_t rows, std::int64_t queries) {
  const Tag<Real> d;
  constexpr std::int64_t last = (Vectors - 1) * lanes<Real>;
  const auto in_use = first_lanes<Real>(queries - last);
  const auto entries = [&](std::int64_t row, std::int64_t lane) HWY_ATTR {
    const auto all = hn::Load(d, keep + row * panel_pitch<Real> + lane);
    return lane == last ? hn::IfThenElseZero(in_use, all) : all;
  };
  const auto is_zero = [&](Vector<Real> x)
                           HWY_ATTR { return hn::AllFalse(d, hn::Ne(x, hn::Zero(d))); };
  const auto is_blank = [&](std::int64_t row) HWY_ATTR {
    auto any = entries(row, last);
#pragma GCC unroll 2
    for (std::int64_t lane = 0; lane < last; lane += lanes<Real>)
      any = hn::Or(any, entries(row, lane));
    return is_zero(any);
  };
  Range kept{0, rows};
  while (!kept.empty() && is_blank(kept.begin)) ++kept.begin;
  if (kept.empty()) return {};
  while (is_blank(kept.end - 1)) --kept.end;

  // Under a band, the first queries keep the first keys, and the last ones the last.
  const auto keeps_none = [&](std::int64_t lane) HWY_ATTR {
    for (std::int64_t n = 0; 2 * n < kept.size(); ++n) {
      if (!is_zero(hn::Or(entries(kept.begin + n, lane), entries(kept.end - 1 - n, lane))))
        return false;
    }
    return true;
  };
  Range columns{0, last};
  while (keeps_none(columns.begin)) columns.begin += lanes<Real>;
  while (keeps_none(columns.end)) columns.end -= lanes<Real>;
  return {kept, {columns.begin, std::min(columns.end + lanes<Real>, queries)}};
}

template <class Real>
PanelPart kept_part(const Real* keep, std::int64_t rows, std::int64_t queries) {
  return HEED_CPU_CALL_FOR_VECTORS(kept_part_of, queries, keep, rows, queries);
}

template <class Real>
void mask(Rows<Real> keep, std::int64_t rows, std::int64_t columns, Real value, Rows<Real> scores) {
  const Tag<Real> d;
  const auto masked = hn::Set(d, value);
  for (std::int64_t lane = 0; lane < columns; lane += lanes<Real>) {
#pragma GCC unroll 4
    for (std::int64_t row = 0; row < rows; ++row) {
      Real* const entry = scores[row] + lane;
      const auto dropped = hn::Eq(hn::Load(d, keep[row] + lane), hn::Zero(d));
      hn::Store(hn::IfThenElse(dropped, masked, hn::Load(d, entry)), d, entry);
    }
  }
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
