#pragma once

#include <cstdint>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"

namespace heed::detail::gpu {

/// Copies tiles of one operand into scratch, a few chunks for each thread. Entries beyond the rows
/// asked for, or beyond the operand's head dim, become 0 and are not read.
template <class Mma>
class TileCopy {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Chunks = ChunkLayout<Mma>;
  using Coord = typename Chunks::Coord;
  static constexpr int per_chunk = Chunks::per_chunk;
  static constexpr int rows_per_turn = Chunks::rows_per_turn;
  static constexpr int columns_per_turn = Chunks::columns_per_turn;
  static constexpr int turns = Chunks::turns;

 public:
  HEED_DETAIL_KERNEL TileCopy(Arch& arch, const Head<const T>& source)
      : arch_(arch), source_(source), by_chunks_(source.is_in_packs_of(per_chunk)) {}

  /// Starts a copy. No other thread may still be using the tile.
  template <class Wanted = EveryRow>
  HEED_DETAIL_KERNEL void start(int first_row, int rows, Address tile, Wanted wanted = {}) {
    if (!by_chunks_) return gather(first_row, rows, tile, wanted, [](T x) { return x; });
    if (!Chunks::takes_part(arch_)) return;
    // A producer has few registers and time to spare, so it recomputes this for each tile.
    const Coord first = Chunks::along_rows(
        Mma::has_producer ? opaque(Chunks::thread(arch_)) : Chunks::thread(arch_), 0);
    const T* from =
        source_.packed_at(static_cast<std::uint32_t>(first_row) + first.row, first.column);
    const Coord room{rows - first.row, source_.columns() - first.column};
    HEED_DETAIL_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const bool valid =
          both(both(turn * rows_per_turn < room.row, turn * columns_per_turn < room.column),
               wanted.has(first.row + turn * rows_per_turn));
      staged_[turn] = Mma::start_copy(arch_, reinterpret_cast<const Chunk*>(from), valid,
                                      Chunks::in_turn(first.in(tile), turn));
      from += rows_per_turn * source_.row_stride() + columns_per_turn;
    }
  }

  /// The tile is complete after this call, Mma::await_copies and a barrier.
  HEED_DETAIL_KERNEL void finish(Address tile) {
    if (by_chunks_) Chunks::finish(arch_, staged_, tile);
  }

  HEED_DETAIL_KERNEL int columns() const { return source_.columns(); }
  HEED_DETAIL_KERNEL T entry(int row, int column) const {
    return arch_.read(source_.at(row, column));
  }

  /// Copies a tile synchronously, one entry at a time, for strides that allow no chunks. Each entry
  /// goes through `change`.
  template <class Wanted, class Change>
  HEED_DETAIL_KERNEL void gather(int first_row, int rows, Address tile, Wanted wanted,
                                 const Change& change) const {
    HEED_DETAIL_ROLLED
    for (int turn = 0; turn < turns && Chunks::takes_part(arch_); ++turn) {
      const unsigned mine = opaque(Chunks::thread(arch_));
      const Coord coord = source_.row_stride() < source_.column_stride()
                              ? Chunks::down_columns(mine, turn)
                              : Chunks::along_rows(mine, turn);
      Pack<T, per_chunk> chunk{};
      if (const int left = source_.columns() - coord.column;
          coord.row < rows && left > 0 && wanted.has(coord.row)) {
        // The last entry of a row is read again in place of those beyond it, so no read has a
        // branch.
        const T* from = source_.at(first_row + coord.row, coord.column);
        HEED_DETAIL_UNROLL
        for (int i = 0; i < per_chunk; ++i) {
          const T entry = change(arch_.read(from));
          chunk.values[i] = i < left ? entry : T{};
          from += i + 1 < left ? source_.column_stride() : 0;
        }
      }
      Mma::store_chunk(arch_, bit_cast<Chunk>(chunk), coord.in(tile));
    }
  }

 private:
  Arch& arch_;
  Head<const T> source_;
  bool by_chunks_;
  typename Mma::Staged staged_[turns] = {};
};

}  // namespace heed::detail::gpu
