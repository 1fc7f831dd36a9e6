#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The layout of a team's scratch. First come the buffers, each a tile of K and a tile of V; then
/// each buffer's rows for distance_rows.hpp; then the words through which warps communicate.
template <class Mma>
struct ScratchLayout {
  static constexpr int buffers = Mma::buffers;
  static constexpr Address tile = Mma::tile_keys * Mma::pitch;
  static constexpr Address buffer = 2 * tile;
  static constexpr Address last_buffer = (buffers - 1) * buffer;

  static constexpr bool decodes = Mma::role == Role::decode;

  /// Distance rows for each buffer. Decode has none, as its rows belong to different heads.
  static constexpr int distance_rows = decodes ? 0 : 2;
  static constexpr int distances = Mma::warps * Mma::warp_rows + Mma::tile_keys - 1;
  static constexpr Address distance_row = (distances / 4 + 1) * 4 * int{sizeof(typename Mma::Real)};

  /// Room for the mbarriers, message headers and task records of sm90/.
  static constexpr int producer_bytes = 1024;

  /// The team's votes, or with a producer, its pipeline.
  static constexpr Address control = buffers * (buffer + distance_rows * distance_row);
  /// For split_stream.hpp: a word for each warp, with a bit for each key that has weight.
  static constexpr Address key_masks = control + (Mma::has_producer ? producer_bytes : chunk_bytes);
  /// For sliced_mma.hpp: each slice's terms of the scores.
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
