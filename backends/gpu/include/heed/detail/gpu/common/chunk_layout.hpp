#pragma once

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

// Predicates for the rows of a tile that a copy reads. The other rows become 0.

struct EveryRow {
  HEED_DETAIL_KERNEL static bool has(int) { return true; }
};

struct SomeRows {
  HEED_DETAIL_KERNEL bool has(int row) const { return (bits >> row & 1) != 0; }

  std::uint32_t bits;
};

/// Which chunks of a tile each thread copies. It copies one in each turn.
template <class Mma>
struct ChunkLayout {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;

  static constexpr int per_chunk = chunk_bytes / static_cast<int>(sizeof(T));
  static constexpr int threads = Mma::copying_threads;
  static constexpr int row_chunks = Mma::head_dim / per_chunk;
  static constexpr int chunks = Mma::tile_keys * row_chunks;
  static constexpr int turns = (chunks + threads - 1) / threads;

  // Between turns a thread moves down the tile, or across it if the threads do not cover whole
  // rows.
  static constexpr int rows_per_turn =
      threads % row_chunks == 0 ? (chunks < threads ? chunks : threads) / row_chunks : 0;
  static constexpr int columns_per_turn =
      rows_per_turn == 0 ? threads / Mma::tile_keys * per_chunk : 0;
  static_assert(rows_per_turn > 0 || turns * columns_per_turn == Mma::head_dim);

  struct Coord {
    int row;
    int column;

    HEED_DETAIL_KERNEL Address in(Address tile) const {
      return tile + Mma::swizzle(row, column * static_cast<int>(sizeof(T)));
    }
  };

  HEED_DETAIL_KERNEL static unsigned thread(Arch& arch) {
    return static_cast<unsigned>(arch.warp() * Mma::lanes + arch.lane()) % threads;
  }

  HEED_DETAIL_KERNEL static bool takes_part(Arch& arch) {
    if constexpr (Mma::role == Role::decode) {
      return arch.warp() * Mma::lanes + arch.lane() < (chunks < threads ? chunks : threads);
    } else {
      return chunks >= threads || thread(arch) < chunks;
    }
  }

  /// The layout for contiguous features. Eight lanes take 128 bytes of one row, which is one cache
  /// line and hits every bank once. The next eight take the row below.
  HEED_DETAIL_KERNEL static Coord along_rows(unsigned thread, int turn) {
    constexpr unsigned height = rows_per_turn > 0 ? rows_per_turn : Mma::tile_keys;
    const unsigned run = thread / 8;
    return {static_cast<int>(run % height) + turn * rows_per_turn,
            static_cast<int>(run / height * 8 + thread % 8) * per_chunk + turn * columns_per_turn};
  }

  /// The address of a turn's chunk under `along_rows`: the first turn's plus a constant.
  HEED_DETAIL_KERNEL static Address in_turn(Address first, int turn) {
    return Coord{turn * rows_per_turn, turn * columns_per_turn}.in(first);
  }

  /// The layout in which neighbouring lanes take neighbouring rows.
  HEED_DETAIL_KERNEL static Coord down_columns(unsigned thread, int turn) {
    const unsigned chunk = thread + turn * threads;
    return {static_cast<int>(chunk % Mma::tile_keys),
            static_cast<int>(chunk / Mma::tile_keys) * per_chunk};
  }

  /// Stores the chunks that were staged in registers by `start_copy`.
  HEED_DETAIL_KERNEL static void finish(Arch& arch, const typename Mma::Staged (&staged)[turns],
                                        Address tile) {
    if (!takes_part(arch)) return;
    HEED_DETAIL_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      Mma::finish_copy(arch, staged[turn], in_turn(along_rows(thread(arch), 0).in(tile), turn));
    }
  }
};

}  // namespace heed::detail::gpu
