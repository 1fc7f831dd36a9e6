#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// Team scratch: a ring of buffers, each a tile of K and a tile of V; for each buffer, the rows of
/// distance_rows.hpp; and what the team's warps tell each other.
template <class Mma>
struct ScratchLayout {
  static constexpr int buffers = Mma::buffers;
  static constexpr Address tile = Mma::tile_keys * Mma::pitch;
  static constexpr Address buffer = 2 * tile;
  static constexpr Address last_buffer = (buffers - 1) * buffer;

  static constexpr bool decodes = Mma::role == Role::decode;

  /// None in decoding, where a team's rows have different heads.
  static constexpr int distance_rows = decodes ? 0 : 2;
  static constexpr int distances = Mma::warps * Mma::warp_rows + Mma::tile_keys - 1;
  static constexpr Address distance_row = (distances / 4 + 1) * 4 * int{sizeof(typename Mma::Real)};

  static constexpr Address control = buffers * (buffer + distance_rows * distance_row);
  /// For split_stream.hpp, a word for each warp.
  static constexpr Address key_masks = control + (Mma::has_producer ? 1024 : chunk_bytes);
  /// For forms/sliced.hpp, the scores of each slice.
  static constexpr Address score_terms =
      key_masks + (decodes ? (Mma::warps + 3) / 4 * chunk_bytes : 0);
  static constexpr int bytes =
      score_terms + (Mma::slices > 1 ? Mma::slices * Mma::warps * Mma::warp_rows * Mma::tile_keys *
                                           int{sizeof(float)}
                                     : 0);

  HEED_DETAIL_KERNEL static Address after(Address one) {
    return one == last_buffer ? 0 : one + buffer;
  }

  HEED_DETAIL_KERNEL static Address distance_rows_of(Address one) {
    return buffers * buffer + one / buffer * distance_rows * distance_row;
  }
};

}  // namespace heed::detail::gpu
