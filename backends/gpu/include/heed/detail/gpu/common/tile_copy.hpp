#pragma once

#include <cstdint>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"

namespace heed::detail::gpu {

/// Brings tiles of one operand into scratch, each thread a few chunks. What lies beyond the rows
/// asked for, or beyond the operand's width, becomes 0 and is not read.
template <class Form>
class TileCopy {
  using Machine = typename Form::machine_type;
  using T = typename Form::Element;
  using Places = ChunkPlaces<Form>;
  using Place = typename Places::Place;
  static constexpr int per_chunk = Places::per_chunk;
  static constexpr int rows_per_turn = Places::rows_per_turn;
  static constexpr int columns_per_turn = Places::columns_per_turn;
  static constexpr int turns = Places::turns;

 public:
  HEED_DETAIL_KERNEL TileCopy(Machine& machine, const Head<const T>& source)
      : machine_(machine), source_(source), by_chunks_(source.is_in_packs_of(per_chunk)) {}

  /// From now on, other threads must not be using the tile.
  template <class Wanted = EveryRow>
  HEED_DETAIL_KERNEL void start(int first_row, int rows, Address tile, Wanted wanted = {}) {
    if (!by_chunks_) return gather(first_row, rows, tile, wanted, [](T x) { return x; });
    if (!Places::takes_part(machine_)) return;
    // A supplier is short of registers, and has time to work this out for each tile.
    const Place first = Places::along_rows(
        Form::has_supplier ? opaque(Places::thread(machine_)) : Places::thread(machine_), 0);
    const T* from =
        source_.packed_at(static_cast<std::uint32_t>(first_row) + first.row, first.column);
    const Place room{rows - first.row, source_.width() - first.column};
    HEED_DETAIL_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const bool valid =
          both(both(turn * rows_per_turn < room.row, turn * columns_per_turn < room.column),
               wanted.has(first.row + turn * rows_per_turn));
      held_[turn] = Form::start_copy(machine_, reinterpret_cast<const Chunk*>(from), valid,
                                     Places::in_turn(first.in(tile), turn));
      from += rows_per_turn * source_.row_stride() + columns_per_turn;
    }
  }

  /// After this, Form::await_copies and a barrier, the tile is complete.
  HEED_DETAIL_KERNEL void finish(Address tile) {
    if (by_chunks_) Places::finish(machine_, held_, tile);
  }

  HEED_DETAIL_KERNEL int width() const { return source_.width(); }
  HEED_DETAIL_KERNEL T entry(int row, int column) const {
    return machine_.read(source_.at(row, column));
  }

  /// Copies a tile at once, one entry at a time, for strides that allow no better. Each entry goes
  /// through `change`.
  template <class Wanted, class Change>
  HEED_DETAIL_KERNEL void gather(int first_row, int rows, Address tile, Wanted wanted,
                                 const Change& change) const {
    HEED_DETAIL_ROLLED
    for (int turn = 0; turn < turns && Places::takes_part(machine_); ++turn) {
      const unsigned mine = opaque(Places::thread(machine_));
      const Place place = source_.row_stride() < source_.column_stride()
                              ? Places::down_columns(mine, turn)
                              : Places::along_rows(mine, turn);
      Pack<T, per_chunk> chunk{};
      if (const int left = source_.width() - place.column;
          place.row < rows && left > 0 && wanted.has(place.row)) {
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
  Machine& machine_;
  Head<const T> source_;
  bool by_chunks_;
  typename Form::Held held_[turns] = {};
};

}  // namespace heed::detail::gpu
