#include "cpu/src/simd/tile_ops.hpp"

#include "cpu/src/simd/targets.hpp"
#include "heed/instruction_set.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/src/simd/tile_ops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "cpu/src/simd/gradient-inl.hpp"
#include "cpu/src/simd/masking-inl.hpp"
#include "cpu/src/simd/norms-inl.hpp"
#include "cpu/src/simd/pairing-inl.hpp"
#include "cpu/src/simd/products-inl.hpp"
#include "cpu/src/simd/softmax-inl.hpp"
#include "cpu/src/simd/transfer-inl.hpp"
#include "cpu/src/simd/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

template <class Real>
const TileOps<Real>* ops_of_target() {
  constexpr std::size_t vector_bytes = lanes<Real> * sizeof(Real);
  constexpr Isa wide = vector_bytes == 64 ? Isa::avx512 : Isa::avx2;
  static const TileOps<Real> ops{.target = hwy::TargetName(HWY_TARGET),
                                 .isa = HWY_ARCH_X86_64 && vector_bytes > 16 ? wide : Isa::baseline,
                                 .lanes = lanes<Real>,
                                 .block_rows = panel_vectors * lanes<Real>,
                                 .pitch = panel_pitch<Real>,
                                 .load = load<Real>,
                                 .store = store<Real>,
                                 .transpose = transpose<Real>,
                                 .pairing = pairing_ops<Real>(),
                                 .score = score<Real, Rows<Real>>,
                                 .softmax_step = softmax_step<Real>,
                                 .accumulate = accumulate<Real>,
                                 .score_listed = score<Real, RowAddresses>,
                                 .accumulate_listed = accumulate_listed<Real>,
                                 .scale_columns = scale_columns<Real>,
                                 .scale = scale<Real>,
                                 .kept_part = kept_part<Real>,
                                 .mask = mask<Real>,
                                 .max_gap = max_gap<Real>,
                                 .min_abs = min_abs<Real>,
                                 .max_squared_norm = max_squared_norm<Real>,
                                 .has_non_finite = has_non_finite<Real>,
                                 .recompute_p = recompute_p<Real>,
                                 .softmax_backward = softmax_backward<Real>,
                                 .chain = chain_panels<Real>,
                                 .add_rows = add_rows<Real>,
                                 .weighted_sum = weighted_sum<Real>};
  return &ops;
}

const TileOps<float>* float_ops() { return ops_of_target<float>(); }
const TileOps<double>* double_ops() { return ops_of_target<double>(); }

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace heed::detail::cpu {

HWY_EXPORT(float_ops);
HWY_EXPORT(double_ops);

template <>
const TileOps<float>& tile_ops() {
  return *HWY_DYNAMIC_DISPATCH(float_ops)();
}

template <>
const TileOps<double>& tile_ops() {
  return *HWY_DYNAMIC_DISPATCH(double_ops)();
}

}  // namespace heed::detail::cpu

const char* heed::cpu_instruction_set() { return detail::cpu::tile_ops<float>().target; }
#endif
