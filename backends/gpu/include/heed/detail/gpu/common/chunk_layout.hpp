#pragma once

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

// Which rows of a tile a copy reads. The others become 0.

struct EveryRow {
  HEED_DETAIL_KERNEL static bool has(int) { return true; }
};

struct SomeRows {
  HEED_DETAIL_KERNEL bool has(int row) const { return (bits >> row & 1) != 0; }

  std::uint32_t bits;
};

/// Which chunks of a tile each thread copies, one a turn.
template <class Form>
struct ChunkPlaces {
  using Machine = typename Form::machine_type;
  using T = typename Form::Element;

  static constexpr int per_chunk = chunk_bytes / static_cast<int>(sizeof(T));
  static constexpr int threads = Form::copying_threads;
  static constexpr int row_chunks = Form::width / per_chunk;
  static constexpr int chunks = Form::tile_keys * row_chunks;
  static constexpr int turns = (chunks + threads - 1) / threads;

  // From one turn to the next a thread moves down, or if the threads make no whole rows, across.
  static constexpr int rows_per_turn =
      threads % row_chunks == 0 ? (chunks < threads ? chunks : threads) / row_chunks : 0;
  static constexpr int columns_per_turn =
      rows_per_turn == 0 ? threads / Form::tile_keys * per_chunk : 0;
  static_assert(rows_per_turn > 0 || turns * columns_per_turn == Form::width);

  struct Place {
    int row;
    int column;

    HEED_DETAIL_KERNEL Address in(Address tile) const {
      return tile + Form::place(row, column * static_cast<int>(sizeof(T)));
    }
  };

  HEED_DETAIL_KERNEL static unsigned thread(Machine& machine) {
    return static_cast<unsigned>(machine.warp() * Form::lanes + machine.lane()) % threads;
  }

  HEED_DETAIL_KERNEL static bool takes_part(Machine& machine) {
    if constexpr (Form::role == Role::decode) {
      return machine.warp() * Form::lanes + machine.lane() < (chunks < threads ? chunks : threads);
    } else {
      return chunks >= threads || thread(machine) < chunks;
    }
  }

  /// Eight lanes take 128 bytes of one row, which is a cache line and every bank once. The next
  /// eight take the row below.
  HEED_DETAIL_KERNEL static Place along_rows(unsigned thread, int turn) {
    constexpr unsigned height = rows_per_turn > 0 ? rows_per_turn : Form::tile_keys;
    const unsigned run = thread / 8;
    return {static_cast<int>(run % height) + turn * rows_per_turn,
            static_cast<int>(run / height * 8 + thread % 8) * per_chunk + turn * columns_per_turn};
  }

  /// Its address, as the first turn's plus a constant.
  HEED_DETAIL_KERNEL static Address in_turn(Address first, int turn) {
    return Place{turn * rows_per_turn, turn * columns_per_turn}.in(first);
  }

  /// Neighbouring lanes take neighbouring rows.
  HEED_DETAIL_KERNEL static Place down_columns(unsigned thread, int turn) {
    const unsigned chunk = thread + turn * threads;
    return {static_cast<int>(chunk % Form::tile_keys),
            static_cast<int>(chunk / Form::tile_keys) * per_chunk};
  }

  /// Stores the chunks that a form holds between `start_copy` and `finish_copy`.
  HEED_DETAIL_KERNEL static void finish(Machine& machine, const typename Form::Held (&held)[turns],
                                        Address tile) {
    if (!takes_part(machine)) return;
    HEED_DETAIL_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      Form::finish_copy(machine, held[turn],
                        in_turn(along_rows(thread(machine), 0).in(tile), turn));
    }
  }
};

}  // namespace heed::detail::gpu
