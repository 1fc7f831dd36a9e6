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

/// The first and the last row that keep any of one vector's queries.
template <class Real>
HWY_INLINE Range kept_rows(const Real* keep, std::int64_t rows, std::int64_t queries) {
  const Tag<Real> d;
  const auto in_use = hn::FirstN(d, static_cast<std::size_t>(std::min(queries, lanes<Real>)));
  const auto is_blank = [&](std::int64_t row) HWY_ATTR {
    return hn::AllFalse(
        d, hn::And(in_use, hn::Ne(hn::Load(d, keep + row * panel_pitch<Real>), hn::Zero(d))));
  };
  Range kept{0, rows};
  while (!kept.empty() && is_blank(kept.begin)) ++kept.begin;
  while (!kept.empty() && is_blank(kept.end - 1)) --kept.end;
  return kept;
}

template <class Real>
PanelPart kept_part(const Real* keep, std::int64_t rows, std::int64_t queries) {
  PanelPart part;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const Range kept = kept_rows(keep + lane, rows, queries - lane);
    if (kept.empty()) continue;
    if (part.rows.empty()) part = {kept, {lane, lane}};
    part.rows = {std::min(part.rows.begin, kept.begin), std::max(part.rows.end, kept.end)};
    part.columns.end = std::min(lane + lanes<Real>, queries);
  }
  return part;
}

template <class Real>
void mask(Rows<Real> keep, std::int64_t rows, std::int64_t columns, Real value, Rows<Real> scores) {
  const Tag<Real> d;
  const auto masked = hn::Set(d, value);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t lane = 0; lane < columns; lane += lanes<Real>) {
      Real* const entry = scores[row] + lane;
      const auto dropped = hn::Eq(hn::Load(d, keep[row] + lane), hn::Zero(d));
      hn::Store(hn::IfThenElse(dropped, masked, hn::Load(d, entry)), d, entry);
    }
  }
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
