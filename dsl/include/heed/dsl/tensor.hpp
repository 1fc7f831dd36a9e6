#pragma once

#include <Kokkos_Core.hpp>

namespace heed {

/// The usual operand: (batch, head, position, feature), with features contiguous.
template <class T, class Space = Kokkos::DefaultExecutionSpace>
using Tensor = Kokkos::View<T****, Kokkos::LayoutRight, Space>;

}  // namespace heed
