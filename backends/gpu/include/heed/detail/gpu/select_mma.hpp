#pragma once

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/cdna/mma.hpp"
#include "heed/detail/gpu/common/sliced_mma.hpp"
#include "heed/detail/gpu/portable/mma.hpp"
#include "heed/detail/gpu/sm80/mma.hpp"
#include "heed/detail/gpu/sm90/mma.hpp"

namespace heed::detail::gpu {

/// Selects the MMA traits for one kind of GPU. `MatrixMma`, on the architecture `Matrix`, serves
/// float16 and bfloat16 up to head dim 256, and sliced heads. PortableMma, on `Plain`, serves the
/// rest.
template <class Plain, class Matrix = Plain,
          template <class, class, int, Role> class MatrixMma = PortableMma>
struct Hardware {
  static constexpr bool has_matrix_cores =
      MatrixMma<Matrix, float16, 64, Role::decode>::on_matrix_cores;

  template <class Traits, int HeadDim, Role For, class T = typename Traits::Element>
  using Mma = std::conditional_t<
      HeadDim == sliced_head_dim, SlicedMma<MatrixMma<Matrix, T, HeadDim, For>>,
      std::conditional_t<MatrixCoreElement<T> && HeadDim <= 256, MatrixMma<Matrix, T, HeadDim, For>,
                         PortableMma<Plain, T, HeadDim, For>>>;
};

/// Hopper's Hardware. wgmma serves prefill that has both products; any other pipeline is bound by
/// memory. At head dim 256, Q and the output would leave too few registers for it.
template <class Plain, class Warp, class Warpgroup>
struct HopperHardware {
  static constexpr bool has_matrix_cores = true;
  template <class Traits, int HeadDim, Role For, class T = typename Traits::Element>
  using Mma = std::conditional_t<
      For == Role::prefill && MatrixCoreElement<T> && HeadDim <= 128 && !Traits::given_scores &&
          Traits::stop == Stop::output,
      Sm90Mma<Warpgroup, T, HeadDim, Traits::caching != Caching::stored>,
      typename Hardware<Plain, Warp, Sm80Mma>::template Mma<Traits, HeadDim, For>>;
};

/// Head dims are padded to one of these, and a kernel is compiled for each that may be needed.
constexpr int padded_head_dim(std::int64_t head_dim, bool may_slice) {
  if (head_dim <= 64) return 64;
  if (head_dim <= 128) return 128;
  if (head_dim <= 256) return 256;
  return may_slice && head_dim <= sliced_head_dim ? sliced_head_dim : max_head_dim;
}

/// Calls `use(std::type_identity<Mma>)` with the MMA traits for a problem. `HeadDimLimit` is the
/// largest head dim that the pipeline's type allows, or 0 if the type does not say.
template <class Gpu, class Traits, Role For, int HeadDimLimit, class Use>
void with_mma([[maybe_unused]] const Problem& problem, const Use& use) {
  constexpr bool may_slice =
      For == Role::decode && Gpu::has_matrix_cores && MatrixCoreElement<typename Traits::Element>;
  if constexpr (HeadDimLimit != 0) {
    use(std::type_identity<
        typename Gpu::template Mma<Traits, padded_head_dim(HeadDimLimit, may_slice), For>>{});
  } else {
    switch (padded_head_dim(max(problem.q.extent[3], problem.v.extent[3]), may_slice)) {
      case 64:
        return with_mma<Gpu, Traits, For, 64>(problem, use);
      case 128:
        return with_mma<Gpu, Traits, For, 128>(problem, use);
      case 256:
        return with_mma<Gpu, Traits, For, 256>(problem, use);
      case sliced_head_dim:
        return with_mma<Gpu, Traits, For, sliced_head_dim>(problem, use);
      default:
        return with_mma<Gpu, Traits, For, max_head_dim>(problem, use);
    }
  }
}

}  // namespace heed::detail::gpu
