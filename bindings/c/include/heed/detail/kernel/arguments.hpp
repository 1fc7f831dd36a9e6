#pragma once

// What a Variant's function is given.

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

/// What the variant's function gets for a parameter.
template <class Data, class T>
auto argument_of(const Call& call, std::size_t index) {
  const Bound& bound = call.of_variant(index);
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
using ArgumentOf = decltype(argument_of<Data, T>(std::declval<const Call&>(), 0));

/// K or V, which the caller may pass in any form that a cache can have.
template <class T>
struct CacheArgument {
  using view_type = ViewOf<OperandType****, T>;
  static constexpr Caching caching = Caching::either;

  CacheArgument(const Call& call, Common operand, Common scales, Common its_gradient)
      : entries(call[operand].array),
        parts{call[Common::page_table].array, call[scales].array},
        gradient(call[its_gradient].array) {}

  Array array() const { return entries; }
  Storage storage() const { return parts; }

  Array entries;
  Storage parts;
  Array gradient;
};

}  // namespace heed::detail::exported
