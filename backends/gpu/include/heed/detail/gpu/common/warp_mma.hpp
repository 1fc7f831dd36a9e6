#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// What the forms share in which each warp multiplies by itself, and is done when it returns. Their
/// tiles have plain rows, `Pitch` bytes apart.
template <class Machine, int Pitch, Role For>
struct WarpProducts {
  using machine_type = Machine;

  static constexpr Role role = For;
  static constexpr int pitch = Pitch;
  static constexpr int product_warps = 1;
  static constexpr int slices = 1;
  static constexpr int buffers = For == Role::decode ? 1 : 2;
  static constexpr bool has_supplier = false;

  HEED_DETAIL_KERNEL static Address place(int row, int byte) { return row * pitch + byte; }
};

}  // namespace heed::detail::gpu
