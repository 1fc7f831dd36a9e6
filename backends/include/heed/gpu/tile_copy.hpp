#pragma once

#include <cstdint>

#include "heed/dsl/support/scalar.hpp"
#include "heed/gpu/config.hpp"
#include "heed/gpu/head.hpp"

namespace heed::detail::gpu {

/// Brings tiles of one operand into scratch, each thread a few chunks. What lies beyond the rows
/// asked for, or beyond the operand's width, becomes 0 and is not read.
template <class Form>
class TileCopy {
  using Machine = typename Form::machine_type;
  using T = typename Form::Element;
  using Real = typename Form::Real;

  static constexpr int per_chunk = chunk_bytes / static_cast<int>(sizeof(T));
  static constexpr int threads = copying_threads<Form>;
  static constexpr int row_chunks = Form::width / per_chunk;
  static constexpr int chunks = Form::tile_keys * row_chunks;
  static constexpr int turns = (chunks + threads - 1) / threads;

  // From one turn to the next a thread moves down, or if a tile is one long row, across.
  static constexpr int rows_per_turn = (chunks < threads ? chunks : threads) / row_chunks;
  static constexpr int columns_per_turn = rows_per_turn == 0 ? threads * per_chunk : 0;
  static_assert(rows_per_turn > 0 || Form::tile_keys == 1);

 public:
  HEED_DETAIL_KERNEL TileCopy(Machine& machine, const Head<const T>& source)
      : machine_(machine), source_(source), by_chunks_(source.is_in_packs_of(per_chunk)) {}

  /// From now on, other threads must not be using the tile.
  HEED_DETAIL_KERNEL void start(int first_row, int rows, Address tile) {
    if (!by_chunks_) return gather(first_row, rows, tile);
    if (!takes_part()) return;
    // A supplier is short of registers, and has time to work this out for each tile.
    const Place first = along_rows(Form::has_supplier ? opaque(thread()) : thread(), 0);
    const T* from =
        source_.packed_at(static_cast<std::uint32_t>(first_row) + first.row, first.column);
    const Place room{rows - first.row, source_.width() - first.column};
    HEED_DETAIL_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const bool valid =
          both(turn * rows_per_turn < room.row, turn * columns_per_turn < room.column);
      held_[turn] = Form::start_copy(machine_, reinterpret_cast<const Chunk*>(from), valid,
                                     in_turn(first.in(tile), turn));
      from += rows_per_turn * source_.row_stride() + columns_per_turn;
    }
  }

  /// After this, Form::await_copies and a barrier, the tile is complete.
  HEED_DETAIL_KERNEL void finish(Address tile) {
    if (!by_chunks_ || !takes_part()) return;
    HEED_DETAIL_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      Form::finish_copy(machine_, held_[turn], in_turn(along_rows(thread(), 0).in(tile), turn));
    }
  }

  /// Copies a tile at once, one entry at a time, for strides that allow no better. Each entry goes
  /// through `change`.
  template <class Change>
  HEED_DETAIL_KERNEL void gather(int first_row, int rows, Address tile,
                                 const Change& change) const {
    HEED_DETAIL_ROLLED
    for (int turn = 0; turn < turns && takes_part(); ++turn) {
      const unsigned mine = opaque(thread());
      const Place place = source_.row_stride() < source_.column_stride() ? down_columns(mine, turn)
                                                                         : along_rows(mine, turn);
      Pack<T, per_chunk> chunk{};
      if (const int left = source_.width() - place.column; place.row < rows && left > 0) {
        // The last entry of a row is read again in place of those beyond it, so no read has a
        // branch.
        const T* from = source_.at(first_row + place.row, place.column);
        HEED_DETAIL_UNROLL
        for (int i = 0; i < per_chunk; ++i) {
          const T entry = change(machine_.read(from));
          chunk.values[i] = i < left ? entry : T{};
          from += i + 1 < left ? source_.column_stride() : 0;
        }
      }
      Form::store_chunk(machine_, bit_cast<Chunk>(chunk), place.in(tile));
    }
  }

 private:
  struct Place {
    int row;
    int column;

    HEED_DETAIL_KERNEL Address in(Address tile) const {
      return tile + Form::place(row, column * static_cast<int>(sizeof(T)));
    }
  };

  HEED_DETAIL_KERNEL void gather(int first_row, int rows, Address tile) const {
    gather(first_row, rows, tile, [](T x) { return x; });
  }

  HEED_DETAIL_KERNEL unsigned thread() const {
    return static_cast<unsigned>(machine_.warp() * Form::lanes + machine_.lane()) % threads;
  }

  HEED_DETAIL_KERNEL bool takes_part() const { return chunks >= threads || thread() < chunks; }

  /// Eight lanes take 128 bytes of one row, which is a cache line and every bank once. The next
  /// eight take the row below.
  HEED_DETAIL_KERNEL static Place along_rows(unsigned thread, int turn) {
    constexpr unsigned height = rows_per_turn > 0 ? rows_per_turn : 1;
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

  Machine& machine_;
  Head<const T> source_;
  bool by_chunks_;
  typename Form::Held held_[turns] = {};
};

}  // namespace heed::detail::gpu
