#pragma once

#include <Kokkos_Core.hpp>
#include <string>

#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// A View for `run` to fill, of the element type and in the memory of `Like`. It has the type that
/// users write, with the default execution space, wherever that space has this memory.
template <class Like, class Data, class Layout, class Space, class... Extents>
auto make_result(const Space& space, const char* label, Extents... extents) {
  using Default = Kokkos::DefaultExecutionSpace;
  constexpr bool usual = std::same_as<typename Like::device_type, typename Default::device_type>;
  using Home = std::conditional_t<usual, Default, typename Like::device_type>;
  return Kokkos::View<Data, Layout, Home>(
      Kokkos::view_alloc(space, Kokkos::WithoutInitializing, std::string(label)), extents...);
}

}  // namespace heed::detail
