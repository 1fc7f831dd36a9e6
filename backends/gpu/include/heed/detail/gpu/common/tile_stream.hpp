#pragma once

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"

namespace heed::detail::gpu {

/// A task's tiles, for a team that copies its own: the next is on its way while one is worked on.
/// One barrier a tile shows both that a copy is complete and that every warp has left the other
/// buffer. `Fetch` is as TileFetch.
template <class Form, class Fetch>
class TileStream {
  using Machine = typename Form::machine_type;
  using Layout = ScratchLayout<Form>;

 public:
  /// Starts on the first tile.
  template <class... Arguments>
  HEED_DETAIL_KERNEL explicit TileStream(Machine& machine, const Arguments&... arguments)
      : machine_(machine), fetch_(machine, arguments...) {
    look_ahead();
  }

  /// Moves to a tile that is in scratch. Returns false if none is left.
  HEED_DETAIL_KERNEL bool next() {
    buffer_ = Layout::after(buffer_);
    tile_ = coming_;
    if (tile_.keys > 0) fetch_.finish(buffer_);
    Form::await_copies(machine_);
    machine_.barrier();
    if (tile_.keys == 0) return false;
    look_ahead();
    return true;
  }

  HEED_DETAIL_KERNEL const Tile& tile() const { return tile_; }
  HEED_DETAIL_KERNEL Address buffer() const { return buffer_; }

 private:
  HEED_DETAIL_KERNEL void look_ahead() {
    coming_ = fetch_.find();
    if (coming_.keys > 0) fetch_.start(coming_, Layout::after(buffer_));
  }

  Machine& machine_;
  Fetch fetch_;
  Tile tile_{};
  Tile coming_{};
  Address buffer_ = Layout::last_buffer;
};

}  // namespace heed::detail::gpu
