#pragma once

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// A task's tiles, double-buffered, for a team that copies its own: the next tile is fetched while
/// one is computed. One barrier a tile ensures both that a copy is complete and that every warp is
/// done with the other buffer. `Fetch` has TileFetch's interface.
template <class Mma, class Fetch>
class TileStream {
  using Arch = typename Mma::arch_type;
  using Layout = ScratchLayout<Mma>;

 public:
  /// Starts to fetch the first tile.
  template <class... Arguments>
  HEED_DETAIL_KERNEL explicit TileStream(Arch& arch, const Arguments&... arguments)
      : arch_(arch), fetch_(arch, arguments...) {
    prefetch();
  }

  /// Waits until the next tile is in scratch. Returns false if none is left.
  HEED_DETAIL_KERNEL bool next() {
    buffer_ = Layout::after(buffer_);
    tile_ = next_;
    if (tile_.keys > 0) fetch_.finish(buffer_);
    Mma::await_copies(arch_);
    arch_.barrier();
    if (tile_.keys == 0) return false;
    prefetch();
    return true;
  }

  HEED_DETAIL_KERNEL const Tile& tile() const { return tile_; }
  HEED_DETAIL_KERNEL Address buffer() const { return buffer_; }

 private:
  HEED_DETAIL_KERNEL void prefetch() {
    next_ = fetch_.find();
    if (next_.keys > 0) fetch_.start(next_, Layout::after(buffer_));
  }

  Arch& arch_;
  Fetch fetch_;
  Tile tile_{};
  Tile next_{};
  Address buffer_ = Layout::last_buffer;
};

}  // namespace heed::detail::gpu
