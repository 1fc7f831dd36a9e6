#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// Team scratch: a ring of buffers, each a tile of K and a tile of V; for each buffer, the rows of
/// distance_rows.hpp; and what the team's warps tell each other.
template <class Form>
struct ScratchLayout {
  static constexpr int buffers = Form::buffers;
  static constexpr Address tile = Form::tile_keys * Form::pitch;
  static constexpr Address buffer = 2 * tile;
  static constexpr Address last_buffer = (buffers - 1) * buffer;

  static constexpr bool decodes = Form::role == Role::decode;

  /// None in decoding, where a team's rows have different heads.
  static constexpr int distance_rows = decodes ? 0 : 2;
  static constexpr int distances = Form::warps * Form::warp_rows + Form::tile_keys - 1;
  static constexpr Address distance_row =
      (distances / 4 + 1) * 4 * int{sizeof(typename Form::Real)};

  static constexpr Address control = buffers * (buffer + distance_rows * distance_row);
  /// For split_stream.hpp, a word for each warp.
  static constexpr Address marks = control + (Form::has_supplier ? 1024 : chunk_bytes);
  /// For forms/sliced.hpp, the scores of each slice.
  static constexpr Address score_terms =
      marks + (decodes ? (Form::warps + 3) / 4 * chunk_bytes : 0);
  static constexpr int bytes =
      score_terms + (Form::slices > 1 ? Form::slices * Form::warps * Form::warp_rows *
                                            Form::tile_keys * int{sizeof(float)}
                                      : 0);

  HEED_DETAIL_KERNEL static Address after(Address one) {
    return one == last_buffer ? 0 : one + buffer;
  }

  HEED_DETAIL_KERNEL static Address distance_rows_of(Address one) {
    return buffers * buffer + one / buffer * distance_rows * distance_row;
  }
};

}  // namespace heed::detail::gpu
