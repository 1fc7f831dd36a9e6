#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The common part of MMA traits in which each warp multiplies alone and synchronously. Their tiles
/// are not swizzled: rows are `Pitch` bytes apart.
template <class Arch, int Pitch, Role For>
struct WarpMma {
  using arch_type = Arch;

  static constexpr Role role = For;
  static constexpr int pitch = Pitch;
  static constexpr int mma_warps = 1;
  static constexpr int slices = 1;
  static constexpr int buffers = For == Role::decode ? 1 : 2;
  static constexpr bool has_producer = false;

  HEED_DETAIL_KERNEL static Address swizzle(int row, int byte) { return row * pitch + byte; }
};

}  // namespace heed::detail::gpu
