#include "cpu/src/simd/row_ops.hpp"

#include "cpu/src/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/src/simd/row_ops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/src/simd/row_products-inl.hpp"
#include "cpu/src/simd/row_softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <class Real>
constexpr decltype(RowOps<Real>::widen_fp8) widen_fp8_if_readable() {
  if constexpr (widens_in_products<Real, float16>) {
    return widen_fp8<Real>;
  } else {
    return nullptr;
  }
}

template <class Real>
inline constexpr RowOps<Real> row_ops_of_target{.reads_in_place = reads_in_place<Real>,
                                                .widen_fp8 = widen_fp8_if_readable<Real>(),
                                                .score = score_rows<Real>,
                                                .accumulate = accumulate_rows<Real>,
                                                .softmax_step = softmax_step_rows<Real>,
                                                .scale_columns = scale_keys<Real>,
                                                .mark_columns = mark_columns<Real>,
                                                .scale_row = scale_row<Real>};

const RowOps<float>* float_row_ops() { return &row_ops_of_target<float>; }
const RowOps<double>* double_row_ops() { return &row_ops_of_target<double>; }

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace heed::detail::cpu {

HWY_EXPORT(float_row_ops);
HWY_EXPORT(double_row_ops);

template <>
const RowOps<float>& row_ops() {
  return *HWY_DYNAMIC_DISPATCH(float_row_ops)();
}

template <>
const RowOps<double>& row_ops() {
  return *HWY_DYNAMIC_DISPATCH(double_row_ops)();
}

}  // namespace heed::detail::cpu
#endif
