#pragma once

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/cdna/mma.hpp"
#include "heed/detail/gpu/common/sliced_mma.hpp"
#include "heed/detail/gpu/portable/mma.hpp"
#include "heed/detail/gpu/sm80/mma.hpp"
#include "heed/detail/gpu/sm90/mma.hpp"

namespace heed::detail::gpu {

/// What a kind of GPU offers: the form on its matrix cores, if any, and the machines of both forms.
template <class Plain, class Matrix = Plain,
          template <class, class, int, Role> class MatrixForm = PortableForm>
struct Hardware {
  static constexpr bool has_matrix_cores =
      MatrixForm<Matrix, float16, 64, Role::decode>::on_matrix_cores;

  template <class Traits, int Width, Role For, class T = typename Traits::Element>
  using Form = std::conditional_t<
      Width == sliced_width, SlicedForm<MatrixForm<Matrix, T, Width, For>>,
      std::conditional_t<NarrowFloat<T> && Width <= 256, MatrixForm<Matrix, T, Width, For>,
                         PortableForm<Plain, T, Width, For>>>;
};

/// wgmma serves where both products are wanted; any other pipeline is bound by memory. At width
/// 256, Q and the output would leave it too few registers.
template <class Plain, class Warp, class Warpgroup>
struct HopperHardware {
  static constexpr bool has_matrix_cores = true;
  template <class Traits, int Width, Role For, class T = typename Traits::Element>
  using Form = std::conditional_t<
      For == Role::prefill && NarrowFloat<T> && Width <= 128 && !Traits::given_scores &&
          Traits::stop == Stop::output,
      HopperForm<Warpgroup, T, Width, Traits::caching != Caching::stored>,
      typename Hardware<Plain, Warp, NvidiaForm>::template Form<Traits, Width, For>>;
};

/// Head widths are padded to one of these, and a kernel is compiled for each that may be needed.
constexpr int padded_width(std::int64_t width, bool may_slice) {
  if (width <= 64) return 64;
  if (width <= 128) return 128;
  if (width <= 256) return 256;
  return may_slice && width <= sliced_width ? sliced_width : max_head_dim;
}

/// Calls `use(std::type_identity<Form>)` with the form for a problem. `Named` is the greatest head
/// width that the pipeline's type allows, or 0 if it does not say.
template <class Gpu, class Traits, Role For, int Named, class Use>
void with_form([[maybe_unused]] const Problem& problem, const Use& use) {
  constexpr bool may_slice =
      For == Role::decode && Gpu::has_matrix_cores && NarrowFloat<typename Traits::Element>;
  if constexpr (Named != 0) {
    use(std::type_identity<
        typename Gpu::template Form<Traits, padded_width(Named, may_slice), For>>{});
  } else {
    switch (padded_width(max(problem.q.extent[3], problem.v.extent[3]), may_slice)) {
      case 64:
        return with_form<Gpu, Traits, For, 64>(problem, use);
      case 128:
        return with_form<Gpu, Traits, For, 128>(problem, use);
      case 256:
        return with_form<Gpu, Traits, For, 256>(problem, use);
      case sliced_width:
        return with_form<Gpu, Traits, For, sliced_width>(problem, use);
      default:
        return with_form<Gpu, Traits, For, max_head_dim>(problem, use);
    }
  }
}

}  // namespace heed::detail::gpu
