#pragma once

#include "heed/detail/gpu/common/columns.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The most lines, in the sense of hoisting.hpp, that a buffer has.
inline constexpr int max_lines = 2;

/// The entries after each row of a dense bias's tile. With them, the rows that a warp reads
/// together lie in different banks.
inline constexpr int pair_tile_padding = 8;

template <class Mma>
constexpr int backward_bytes() {
  if constexpr (requires { Mma::backward_bytes; }) {
    return Mma::backward_bytes;
  } else {
    return Mma::role == Role::backward ? Mma::tile_keys * 4 * int{sizeof(typename Mma::Real)} : 0;
  }
}

/// The layout of a team's scratch. First come the words through which warps communicate, then Q if
/// it stays in scratch, and then the buffers. A buffer holds a tile of K, a tile of V, and what
/// hoisting.hpp computes or copies for that tile.
template <class Mma>
struct ScratchLayout {
  static constexpr int alignment = Mma::KeyTile::alignment;

  /// Decode has no lines, as its rows belong to different heads. Gathered columns have no pattern.
  static constexpr int lines = Mma::role == Role::decode || is_gathering<Mma> ? 0 : max_lines;
  static constexpr int line_entries = team_rows<Mma> + Mma::tile_keys - 1;
  static constexpr int line_bytes =
      round_up(line_entries * std::int64_t{sizeof(typename Mma::Real)}, chunk_bytes);

  // Offsets within a buffer. K is at 0.
  static constexpr Address values = Mma::KeyTile::bytes;
  static constexpr Address first_line = values + Mma::ValueTile::bytes;
  static constexpr Address pair_tile = first_line + lines * line_bytes;
  /// In the backward pass: the states of the tile's queries, and on Hopper a second set of lines.
  static constexpr Address row_states =
      pair_tile + team_rows<Mma> * (Mma::tile_keys + pair_tile_padding) * Mma::pair_bytes;
  static constexpr Address buffer_bytes = round_up(row_states + backward_bytes<Mma>(), alignment);

  /// `alignment` bytes for the team's votes, or for sm90/pipeline.hpp's mbarriers and messages.
  static constexpr Address control = 0;
  /// For sliced_mma.hpp: each slice's terms of the scores.
  static constexpr Address score_terms = alignment;
  static constexpr Address queries =
      score_terms +
      (Mma::slices > 1 ? Mma::slices * team_rows<Mma> * Mma::tile_keys * int{sizeof(float)} : 0);
  /// The backward pass has rows of two operands.
  static constexpr int own_tiles = Mma::role == Role::backward ? 2 : 1;
  static constexpr Address first_buffer =
      queries + (Mma::keeps_queries_in_scratch ? own_tiles * Mma::QueryTile::bytes : 0);
  static constexpr Address last_buffer = first_buffer + (Mma::buffers - 1) * buffer_bytes;
  static constexpr int bytes = last_buffer + buffer_bytes;
};

/// The base of a kernel that runs on MMA traits: what its launch must know. A kernel's
/// `operator()(arch, team)` is called by every thread of each team.
template <class Mma>
struct KernelOn {
  using mma_type = Mma;
  using Arch = typename Mma::arch_type;

  // These count the hardware's own lanes and warps.
  static constexpr int lanes = hardware_lanes<Mma>;
  static constexpr int warps = Mma::warps * Mma::slices;
  static constexpr int min_blocks_per_sm = Mma::min_blocks_per_sm;
  static constexpr int scratch_bytes = ScratchLayout<Mma>::bytes;
};

}  // namespace heed::detail::gpu
