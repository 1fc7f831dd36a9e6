#pragma once

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/storage.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// A source for SlotCopy: one head of a cache. Its rows come in evenly spaced runs, each a page.
struct CacheRows {
  HEED_DETAIL_KERNEL int run() const { return static_cast<int>(stored.entries.extent[2]); }
  HEED_DETAIL_KERNEL RowSlot slot(int row) const { return stored.slot(batch, row); }
  HEED_DETAIL_KERNEL const void* at(RowSlot in, int column) const {
    return stored.entries.at(in.block, head, in.row, column);
  }
  template <class Real>
  HEED_DETAIL_KERNEL Real scale(RowSlot in) const {
    return stored.scale<Real>(in, head);
  }
  template <class Real>
  HEED_DETAIL_KERNEL Real real(RowSlot in, int column) const {
    return stored.real<Real>(in, head, column);
  }

  OperandRows stored;
  int batch;
  int head;
};

/// A source for SlotCopy: the queries of several heads, stacked one head after another.
struct StackedRows {
  HEED_DETAIL_KERNEL int run() const { return queries; }
  HEED_DETAIL_KERNEL RowSlot slot(int row) const { return {row / queries, row % queries}; }
  HEED_DETAIL_KERNEL const void* at(RowSlot in, int column) const {
    return stored.entries.at(batch, first_head + in.block, first_query + in.row, column);
  }
  template <class Real>
  HEED_DETAIL_KERNEL Real real(RowSlot in, int column) const {
    return stored.entries.real<Real>(batch, first_head + in.block, first_query + in.row, column);
  }

  OperandRows stored;
  int batch;
  int first_head;
  int first_query;
  int queries;
};

/// A copy with TileCopy's interface, for rows that are not evenly spaced, or whose entries must be
/// converted on the way: paged, quantised and mixed-type caches, and decode's Q.
template <class Mma, class Source>
class SlotCopy {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  using Chunks = ChunkLayout<Mma>;
  using Coord = typename Chunks::Coord;
  static constexpr int per_chunk = Chunks::per_chunk;
  static constexpr int turns = Chunks::turns;
  static constexpr Element own_element = element_of<T>;

 public:
  HEED_DETAIL_KERNEL SlotCopy(Arch& arch, const Source& source) : arch_(arch), source_(source) {}

  template <class Wanted = EveryRow>
  HEED_DETAIL_KERNEL void start(int first_row, int rows, Address tile, Wanted wanted = {}) {
    if (!Chunks::takes_part(arch_)) return;
    if (is_direct()) return copy_chunks(first_row, rows, tile, wanted);
    if constexpr (std::is_same_v<Source, CacheRows>) {
      if (is_in_packs() && entries().element == element_of<std::int8_t>)
        return widen<std::int8_t>(first_row, rows, tile, wanted);
      if (is_in_packs() &&
          (entries().element == element_of<float16> || entries().element == element_of<bfloat16>))
        return widen<std::uint16_t>(first_row, rows, tile, wanted);
    }
    gather(first_row, rows, tile, wanted, [](T x) { return x; });
  }

  HEED_DETAIL_KERNEL void finish(Address tile) {
    if (is_direct()) Chunks::finish(arch_, staged_, tile);
  }

  HEED_DETAIL_KERNEL int columns() const { return static_cast<int>(entries().extent[3]); }
  HEED_DETAIL_KERNEL T entry(int row, int column) const {
    return static_cast<T>(source_.template real<Real>(source_.slot(row), column));
  }

  template <class Wanted, class Change>
  HEED_DETAIL_KERNEL void gather(int first_row, int rows, Address tile, Wanted wanted,
                                 const Change& change) const {
    HEED_DETAIL_ROLLED
    for (int n = 0; n < turns * per_chunk && Chunks::takes_part(arch_); ++n) {
      Coord coord = Chunks::along_rows(opaque(Chunks::thread(arch_)), n / per_chunk);
      coord.column += n % per_chunk;
      arch_.store(coord.in(tile),
                  coord.row < rows && coord.column < columns() && wanted.has(coord.row)
                      ? change(entry(first_row + coord.row, coord.column))
                      : T{});
    }
  }

 private:
  /// Copies whole chunks. A thread looks up a row's slot only when it enters a new run.
  template <class Wanted>
  HEED_DETAIL_KERNEL void copy_chunks(int first_row, int rows, Address tile, Wanted wanted) {
    Coord coord = Chunks::along_rows(opaque(Chunks::thread(arch_)), 0);
    RowSlot slot{0, source_.run()};
    [[maybe_unused]] constexpr int unrolled = std::is_empty_v<typename Mma::Staged> ? 1 : turns;
    HEED_DETAIL_UNROLL_BY(unrolled)
    for (int turn = 0; turn < turns; ++turn) {
      if (both(slot.row >= source_.run(), coord.row < rows))
        slot = source_.slot(first_row + coord.row);
      const auto* const from = static_cast<const Chunk*>(source_.at(slot, coord.column));
      const bool valid =
          both(both(coord.row < rows, coord.column < columns()), wanted.has(coord.row));
      staged_[turn] = Mma::start_copy(arch_, from, valid, coord.in(tile));
      coord.row += Chunks::rows_per_turn;
      coord.column += Chunks::columns_per_turn;
      slot.row += Chunks::rows_per_turn;
    }
  }

  HEED_DETAIL_KERNEL const Array& entries() const { return source_.stored.entries; }

  HEED_DETAIL_KERNEL bool is_in_packs() const {
    const Array& array = entries();
    const auto address = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(array.data));
    const std::int64_t counts =
        array.stride[0] | array.stride[1] | array.stride[2] | array.extent[3];
    return array.stride[3] == 1 && (counts & (per_chunk - 1)) == 0 &&
           (address & (per_chunk * array.element_size - 1)) == 0;
  }

  HEED_DETAIL_KERNEL bool is_direct() const {
    return entries().element == own_element && is_in_packs();
  }

  /// Copies entries of a narrower type, converting them. A thread stays in one row, so it looks up
  /// one page and one scale.
  template <class Narrow, class Wanted>
  HEED_DETAIL_KERNEL void widen(int first_row, int rows, Address tile, Wanted wanted) const {
    constexpr bool has_room = Mma::role == Role::decode && hardware_lanes<Mma> <= 32;
    // The loads in flight are limited by registers, of which decode on 32 lanes has the most to
    // spare.
    constexpr int most = sizeof(Narrow) > 1 || Mma::has_producer ? 1 : has_room ? 16 : 2;
    constexpr int row_threads = Chunks::threads / Mma::tile_keys;
    constexpr int chunks = (Chunks::row_chunks + row_threads - 1) / row_threads;
    constexpr int batch = chunks < most ? chunks : chunks % most == 0 ? most : 1;
    constexpr int column_gap = row_threads * per_chunk;
    const unsigned thread = opaque(Chunks::thread(arch_));
    if (thread >= row_threads * Mma::tile_keys) return;
    Coord coord = Chunks::down_columns(thread, 0);
    const int end = coord.row < rows && wanted.has(coord.row) ? columns() : 0;
    const RowSlot slot = end > 0 ? source_.slot(first_row + coord.row) : RowSlot{};
    const Real scale = sizeof(Narrow) == 1 && end > 0 ? source_.template scale<Real>(slot) : 0;
    const auto* const row = static_cast<const Narrow*>(source_.at(slot, 0));
    HEED_DETAIL_ROLLED
    for (int first = 0; first < chunks; first += batch) {
      Pack<Narrow, per_chunk> packs[batch] = {};
      HEED_DETAIL_UNROLL
      for (int n = 0; n < batch; ++n) {
        const int column = coord.column + n * column_gap;
        if (column < end)
          packs[n] = arch_.read(reinterpret_cast<const Pack<Narrow, per_chunk>*>(row + column));
      }
      HEED_DETAIL_UNROLL
      for (int n = 0; n < batch; ++n, coord.column += column_gap) {
        Pack<T, per_chunk> chunk;
        HEED_DETAIL_UNROLL
        for (int i = 0; i < per_chunk; ++i)
          chunk.values[i] = static_cast<T>(widened(packs[n].values[i], scale));
        Mma::store_chunk(arch_, bit_cast<Chunk>(chunk), coord.in(tile));
      }
    }
  }

  HEED_DETAIL_KERNEL static Real widened(std::int8_t x, Real scale) {
    return scale * static_cast<Real>(x);
  }
  HEED_DETAIL_KERNEL Real widened(std::uint16_t bits, Real) const {
    return entries().element == element_of<float16> ? static_cast<float>(bit_cast<float16>(bits))
                                                    : static_cast<float>(bit_cast<bfloat16>(bits));
  }

  Arch& arch_;
  Source source_;
  typename Mma::Staged staged_[turns] = {};
};

}  // namespace heed::detail::gpu
