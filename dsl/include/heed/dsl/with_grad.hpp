#pragma once

#include <array>

#include "heed/detail/dsl/ops/convert.hpp"
#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed {

/// Stands for `x` wherever a floating-point View may, and has `backward` write its gradient to
/// `dx`. That has the shape of `x`, and its element type, or float if that has 16 bits.
template <class View, class Gradient>
[[nodiscard]] auto with_grad(const View& x, [[maybe_unused]] const Gradient& dx) {
  using namespace detail;
  if constexpr (!Kokkos::is_view_v<View> || !FloatingView<View, 0, 1, 2, 3, 4>) {
    static_assert(never<View>,
                  "heed: only a floating-point View can have a gradient; wrap the View itself, as "
                  "in with_grad(q, dq) | rope. "
                  "Integers, and Paged or Quantized caches, have none.");
    return x;
  } else if constexpr (!requires {
                         requires Kokkos::is_view_v<Gradient> &&
                                      FloatingView<Gradient, View::rank> && Writable<Gradient> &&
                                      is_among<ElementOf<Gradient>, ElementOf<View>,
                                               AccumulatorOf<ElementOf<View>>>;
                       }) {
    static_assert(never<View>,
                  "heed: a gradient is a writable View with the rank and element type of its "
                  "operand, or float if that has 16 bits.");
    return x;
  } else {
    const Array operand = with_an_axis(detail::array_of(x));
    expect_shape("with_grad", "the gradient", with_an_axis(detail::array_of(dx)),
                 std::to_array(operand.extent), operand.rank, "that of its operand");
    return WithGradient<View, Gradient>(x, dx);
  }
}

}  // namespace heed
