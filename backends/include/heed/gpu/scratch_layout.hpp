#pragma once

#include "heed/gpu/config.hpp"

namespace heed::detail::gpu {

/// Team scratch: a ring of buffers, each a tile of K and a tile of V; for each buffer, the rows of
/// distance_rows.hpp; and what the team's warps tell each other.
template <class Form>
struct ScratchLayout {
  static constexpr int buffers = Form::buffers;
  static constexpr Address tile = Form::tile_keys * Form::pitch;
  static constexpr Address buffer = 2 * tile;
  static constexpr Address last_buffer = (buffers - 1) * buffer;

  static constexpr int distance_rows = 2;
  static constexpr int distances = Form::warps * Form::warp_rows + Form::tile_keys - 1;
  static constexpr Address distance_row =
      (distances / 4 + 1) * 4 * int{sizeof(typename Form::Real)};

  static constexpr Address control = buffers * (buffer + distance_rows * distance_row);
  static constexpr int bytes = control + (Form::has_supplier ? 1024 : chunk_bytes);

  HEED_DETAIL_KERNEL static Address after(Address one) {
    return one == last_buffer ? 0 : one + buffer;
  }

  HEED_DETAIL_KERNEL static Address distance_rows_of(Address one) {
    return buffers * buffer + one / buffer * distance_rows * distance_row;
  }
};

}  // namespace heed::detail::gpu
