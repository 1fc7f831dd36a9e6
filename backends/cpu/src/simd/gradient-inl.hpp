// The backward pass's elementwise operations on panels: recomputing P, dS, and the chain rule.

#if defined(HEED_CPU_GRADIENT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_GRADIENT_INL
#undef HEED_CPU_GRADIENT_INL
#else
#define HEED_CPU_GRADIENT_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/src/simd/exponential-inl.hpp"
#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <class Real>
bool recompute_p(Real* scores, std::int64_t key_count, std::int64_t queries, const Real* row_maxes,
                 const Real* factors) {
  const Tag<Real> d;
  const Exponential<Real> exponential(0);
  bool none = true;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto row_max = hn::Load(d, row_maxes + lane);
    const auto factor = hn::Load(d, factors + lane);
    const Rows<Real> rows{scores + lane, panel_pitch<Real>};
    auto any = hn::Zero(d);
    // Weights below e^-59 (in float) are dropped. That is far below rounding, and far enough above
    // the subnormals that no product with a weight is slow. Masked pairs are dropped whatever the
    // row max is.
    const auto cut = hn::Add(row_max, hn::Set(d, underflow_exponent<Real> * 2 / 3));
    const auto least_finite = hn::Set(d, -largest_finite<Real>);
    const auto least = hn::IfThenElse(hn::Gt(cut, least_finite), cut, least_finite);
    exponential.for_each(
        key_count,
        [&](std::int64_t key) HWY_ATTR {
          const auto x = hn::Sub(hn::Load(d, rows[key]), row_max);
          return hn::IfThenZeroElse(hn::Gt(x, hn::Zero(d)), x);  // the max may have been rounded
        },
        [&](std::int64_t key, Vector<Real> power) HWY_ATTR {
          const auto dropped = hn::Lt(hn::Load(d, rows[key]), least);
          const auto weight = hn::Mul(hn::IfThenZeroElse(dropped, power), factor);
          hn::Store(weight, d, rows[key]);
          any = hn::Or(any, weight);
        });
    none = none && hn::AllTrue(d, hn::Eq(hn::IfThenElseZero(first_lanes<Real>(queries - lane), any),
                                         hn::Zero(d)));
  }
  return !none;
}

template <class Real>
void softmax_backward(const Real* weights, std::int64_t key_count, std::int64_t queries,
                      const Real* deltas, Real* gradient) {
  const Tag<Real> d;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
    const auto delta = hn::Load(d, deltas + lane);
#pragma GCC unroll 4
    for (std::int64_t at = lane; at < key_count * panel_pitch<Real>; at += panel_pitch<Real>) {
      const auto weight = hn::Load(d, weights + at);
      const auto product = hn::Mul(weight, hn::Sub(hn::Load(d, gradient + at), delta));
      hn::Store(hn::IfThenZeroElse(hn::Eq(weight, hn::Zero(d)), product), d, gradient + at);
    }
  }
}

template <class Real>
void chain_panels(const Real* from, std::int64_t rows, std::int64_t queries, Real* to) {
  const Tag<Real> d;
  for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
#pragma GCC unroll 2
    for (std::int64_t at = lane; at < rows * panel_pitch<Real>; at += panel_pitch<Real>) {
      const auto a = hn::Load(d, from + at);
      const auto b = hn::Load(d, to + at);
      hn::Store(
          hn::IfThenZeroElse(hn::Or(hn::Eq(a, hn::Zero(d)), hn::Eq(b, hn::Zero(d))), hn::Mul(a, b)),
          d, to + at);
    }
  }
}

template <class Real>
void add_rows(const Real* panel, std::int64_t rows, std::int64_t queries, std::int64_t skew,
              Real* sums) {
  const Tag<Real> d;
  // Rows that are a vector apart are added consecutively. Each load then matches whole earlier
  // stores, which store forwarding needs.
  for (std::int64_t first = 0; first < lanes<Real>; ++first) {
    for (std::int64_t lane = 0; lane < queries; lane += lanes<Real>) {
      const auto in_use = first_lanes<Real>(queries - lane);
      for (std::int64_t row = first; row < rows; row += lanes<Real>) {
        Real* const to = sums + lane - skew * row;
        const auto x =
            hn::IfThenElseZero(in_use, hn::Load(d, panel + row * panel_pitch<Real> + lane));
        hn::StoreU(hn::Add(hn::LoadU(d, to), x), d, to);
      }
    }
  }
}

template <class Real>
Real weighted_sum(const Real* weights, const Real* terms, std::int64_t count) {
  const Tag<Real> d;
  auto sums = hn::Zero(d);
  for (std::int64_t n = 0; n < count; n += lanes<Real>) {
    const auto weight = hn::IfThenElseZero(first_lanes<Real>(count - n), hn::Load(d, weights + n));
    sums = hn::MulAdd(
        weight, hn::IfThenZeroElse(hn::Eq(weight, hn::Zero(d)), hn::Load(d, terms + n)), sums);
  }
  return hn::GetLane(hn::SumOfLanes(d, sums));
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
