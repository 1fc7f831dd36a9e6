#pragma once

// Kokkos Views as arguments.

#include <Kokkos_Core.hpp>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/dsl/tensor.hpp"

namespace heed::detail {

/// An optional argument that was not given, or one that a static_assert has already refused.
struct Absent {};

/// A View, and where `backward` is to write its gradient. It does not convert to the View, as a
/// subview or a copy would lose the gradient unseen.
template <class View, class Gradient>
struct WithGradient : private View {
  using typename View::data_type, typename View::execution_space, typename View::memory_space;
  using typename View::non_const_value_type, typename View::value_type;
  using View::data, View::extent, View::extent_int, View::label, View::operator(), View::rank;
  using View::operator[], View::rank_dynamic, View::size, View::static_extent, View::stride;

  WithGradient(const View& view, const Gradient& its_gradient)
      : View(view), gradient(its_gradient) {}

  Gradient gradient;
};

template <class T>
inline constexpr bool has_gradient = false;
template <class View, class Gradient>
inline constexpr bool has_gradient<WithGradient<View, Gradient>> = true;

template <class T>
concept AnyView = Kokkos::is_view_v<T> || has_gradient<T>;

/// The type as which Heed reads a View's entries. Kokkos's half types have the bits of Heed's where
/// they have two bytes; elsewhere they are float.
template <class T>
struct ReadAs {
  template <class Half>
  static constexpr bool is = std::same_as<T, Half> && sizeof(Half) == 2;
  using type =
      std::conditional_t<is<Kokkos::Experimental::half_t>, float16,
                         std::conditional_t<is<Kokkos::Experimental::bhalf_t>, bfloat16, T>>;
};

template <class View>
using ElementOf = typename ReadAs<typename View::non_const_value_type>::type;

template <class View>
const ElementOf<View>* data_of(const View& view) {
  return reinterpret_cast<const ElementOf<View>*>(view.data());
}

template <class View, std::size_t... Ranks>
concept ViewOfRank = AnyView<View> && ((View::rank == Ranks) || ...);

template <class View, std::size_t... Ranks>
concept FloatingView = ViewOfRank<View, Ranks...> && Floating<ElementOf<View>>;

template <class View, std::size_t... Ranks>
concept IntegerView = ViewOfRank<View, Ranks...> && std::integral<ElementOf<View>>;

template <class View>
concept Writable = std::same_as<typename View::value_type, typename View::non_const_value_type>;

template <class Space>
concept ExecutionSpace = Kokkos::is_execution_space_v<Space>;

template <class Space>
inline constexpr bool is_host_space =
    Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

/// The default instance of a View's execution space. For any other type it still gives an instance,
/// so that the caller reaches its own static_assert.
template <class View>
auto default_instance() {
  if constexpr (AnyView<View>) {
    return typename View::execution_space{};
  } else {
    return Kokkos::DefaultExecutionSpace{};
  }
}

/// Whether kernels of `Space` can use the argument. Anything but a View is passed by value.
template <class Space, class T>
inline constexpr bool reaches = true;
template <class Space, class View>
  requires Kokkos::is_view_v<View>
inline constexpr bool reaches<Space, View> =
    Kokkos::SpaceAccessibility<Space, typename View::memory_space>::accessible;

template <class Space, class View, class Gradient>
inline constexpr bool reaches<Space, WithGradient<View, Gradient>> =
    reaches<Space, View> && reaches<Space, Gradient>;

template <bool Reaches>
constexpr void expect_reach() {
  static_assert(Reaches,
                "heed: the execution space cannot reach one of these Views; copy it with "
                "Kokkos::create_mirror_view_and_copy.");
}

template <class View>
Array array_of(const View& view) {
  using T = ElementOf<View>;
  constexpr int rank = View::rank;
  Array array{.data = const_cast<T*>(data_of(view)),
              .element = element_of<T>,
              .element_size = sizeof(T),
              .rank = rank};
  for (int axis = 0; axis < rank; ++axis) {
    array.extent[4 - rank + axis] = static_cast<std::int64_t>(view.extent(axis));
    array.stride[4 - rank + axis] = static_cast<std::int64_t>(view.stride(axis));
  }
  if (rank > 2 && view.extent(0) == 1) array.stride[4 - rank] = 0;
  return array;
}

inline Array array_of(Absent) { return {}; }
inline Array array_of(const Array& array) { return array; }

/// The View that `with_grad` paired with this one, or else an absent Array.
template <class T>
Array gradient_of([[maybe_unused]] const T& x) {
  if constexpr (has_gradient<T>) {
    return array_of(x.gradient);
  } else {
    return {};
  }
}

}  // namespace heed::detail
