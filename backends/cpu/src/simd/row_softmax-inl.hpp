// The online softmax step, and other operations on scores that have keys along the lanes.

#if defined(HEED_CPU_ROW_SOFTMAX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_ROW_SOFTMAX_INL
#undef HEED_CPU_ROW_SOFTMAX_INL
#else
#define HEED_CPU_ROW_SOFTMAX_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/src/simd/exponential-inl.hpp"
#include "cpu/src/simd/panel-inl.hpp"
#include "cpu/src/simd/row_ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <class Real>
void softmax_step_rows(Rows<Real> scores, std::int64_t rows, std::int64_t keys, int headroom,
                       SoftmaxState<Real> state) {
  const Tag<Real> d;
  // A NaN score may or may not become the row max; either way it makes the row sum NaN.
  for (std::int64_t row = 0; row < rows; ++row) {
    auto most = hn::Set(d, state.row_max[row]);
    for (std::int64_t key = 0; key < keys; key += lanes<Real>)
      most = hn::Max(most, hn::Load(d, scores[row] + key));
    const Real row_max = hn::GetLane(hn::MaxOfLanes(d, most));
    state.rescale[row] = state.row_max[row] - row_max;
    state.row_max[row] = row_max;
  }
  const Exponential<Real> plain(0);
  for (std::int64_t row = 0; row < rows; row += lanes<Real>) {
    Vector<Real> x[] = {
        hn::IfThenElseZero(first_lanes<Real>(rows - row), hn::Load(d, state.rescale + row))};
    plain(x);
    hn::Store(x[0], d, state.rescale + row);
  }
  const Exponential<Real> exponential(headroom);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto row_max = hn::Set(d, state.row_max[row]);
    auto row_sum = hn::Zero(d);
#pragma GCC unroll 4
    for (std::int64_t key = 0; key < keys; key += lanes<Real>) {
      Vector<Real> x[] = {hn::Sub(hn::Load(d, scores[row] + key), row_max)};
      exponential(x);
      hn::Store(x[0], d, scores[row] + key);
      row_sum = hn::Add(row_sum, x[0]);
    }
    state.row_sum[row] =
        state.row_sum[row] * state.rescale[row] + hn::GetLane(hn::SumOfLanes(d, row_sum));
  }
}

template <class Real>
void scale_keys(Rows<Real> scores, std::int64_t rows, std::int64_t keys, const Real* factors,
                bool guarded) {
  const Tag<Real> d;
  for (std::int64_t key = 0; key < keys; key += lanes<Real>) {
    const auto factor = hn::Load(d, factors + key);
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto x = hn::Load(d, scores[row] + key);
      const auto product = hn::Mul(x, factor);
      hn::Store(guarded ? hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), product) : product, d,
                scores[row] + key);
    }
  }
}

template <class Real>
bool mark_columns(Rows<Real> scores, std::int64_t rows, std::int64_t keys, Real* marks) {
  const Tag<Real> d;
  bool all = true;
  for (std::int64_t key = 0; key < keys; key += lanes<Real>) {
    auto blank = first_lanes<Real>(keys - key);
    for (std::int64_t row = 0; row < rows && !hn::AllFalse(d, blank); ++row) {
      blank = hn::And(blank, hn::Eq(hn::Load(d, scores[row] + key), hn::Zero(d)));
    }
    hn::Store(hn::IfThenZeroElse(blank, hn::Set(d, 1)), d, marks + key);
    all = all && hn::AllFalse(d, blank);
  }
  return all;
}

template <class Real>
bool scale_row(Real* row, std::int64_t padded_dim, Real factor) {
  const Tag<Real> d;
  auto residue = hn::Zero(d);  // x - x is 0 unless x is infinite or NaN
  for (std::int64_t f = 0; f < padded_dim; f += lanes<Real>) {
    const auto x = hn::Mul(hn::Load(d, row + f), hn::Set(d, factor));
    hn::Store(x, d, row + f);
    residue = hn::Or(residue, hn::Sub(x, x));
  }
  return hn::AllFalse(d, hn::IsNaN(residue));
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
