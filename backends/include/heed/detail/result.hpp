#pragma once

#include <Kokkos_Core.hpp>
#include <concepts>
#include <string>
#include <type_traits>

#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// An uninitialised View for `run` to fill, in the memory of `Like`. If that is the default
/// execution space's device, the View names that space, so that it has the very type that users
/// write.
template <class Like, class Data, class Layout, class Space, class... Extents>
auto make_result(const Space& space, const char* label, Extents... extents) {
  using Default = Kokkos::DefaultExecutionSpace;
  constexpr bool is_default =
      std::same_as<typename Like::device_type, typename Default::device_type>;
  using Home = std::conditional_t<is_default, Default, typename Like::device_type>;
  return Kokkos::View<Data, Layout, Home>(
      Kokkos::view_alloc(space, Kokkos::WithoutInitializing, std::string(label)), extents...);
}

}  // namespace heed::detail
