#pragma once

// Turns the bound arguments of a C call into the Views and numbers that a Variant's function takes.

#include <cstddef>
#include <type_traits>

#include "heed/detail/kernel/binding.hpp"
#include "heed/detail/kernel/runtime.hpp"
#include "heed/kernel.hpp"

namespace heed::detail::exported {

template <class Data, class T>
using ViewOf = Kokkos::View<typename DataOf<Data, T>::type, Kokkos::LayoutStride, Space>;

template <class View>
View view_of(const Array& array) {
  constexpr int rank = View::rank;
  Kokkos::LayoutStride layout;
  for (int axis = 0; axis < rank; ++axis) {
    layout.dimension[axis] = static_cast<std::size_t>(array.extent[4 - rank + axis]);
    layout.stride[axis] = static_cast<std::size_t>(array.stride[4 - rank + axis]);
  }
  return View(static_cast<typename View::pointer_type>(array.data), layout);
}

/// The View or number that the variant's function gets for its parameter `index`.
template <class Data, class T>
auto argument_of(const BoundCall& call, std::size_t index) {
  const BoundArgument& bound = call.of_variant(index);
  if constexpr (is_learned_data<Data>) {
    return WithGradient(view_of<ViewOf<Data, T>>(bound.array),
                        call.gradient_of_variant(index).array);
  } else if constexpr (std::is_pointer_v<Data>) {
    return view_of<ViewOf<Data, T>>(bound.array);
  } else if constexpr (std::integral<Data>) {
    return static_cast<Data>(bound.integer);
  } else {
    return static_cast<Data>(bound.real);
  }
}

template <class Data, class T>
using VariantArgument = decltype(argument_of<Data, T>(std::declval<const BoundCall&>(), 0));

/// K or V, which the caller may pass in any form that a cache can have. It models AnyCache, with
/// arrays whose types and presence are known only at run time.
template <class T>
struct CacheArgument {
  using view_type = ViewOf<OperandType****, T>;
  static constexpr Caching caching = Caching::either;

  CacheArgument(const BoundCall& call, Builtin operand, Builtin its_scales, Builtin its_gradient)
      : entries(call[operand].array),
        scales(call[its_scales].array),
        pages(call[Builtin::page_table].array),
        gradient(call[its_gradient].array) {}

  Array entries;
  Array scales;
  Array pages;
  Array gradient;
};

}  // namespace heed::detail::exported
