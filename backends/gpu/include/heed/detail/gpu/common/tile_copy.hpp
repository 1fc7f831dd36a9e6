#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/widening.hpp"

namespace heed::detail::gpu {

/// Copies tiles into scratch from one of row_sources.hpp's sources. Entries beyond the rows asked
/// for, or beyond the source's columns, become 0 and are not read. Every thread may call any
/// member.
///
/// A tile is complete after `start`, `finish`, a wait for the thread's copies, `widen` and a
/// barrier.
template <class Mma, class Shape, class Source>
class TileCopy {
  using Arch = typename Mma::arch_type;
  using T = typename Shape::Entry;
  using Staged = typename Mma::Staged;
  template <class Entry>
  using ChunksOf = ChunkLayout<Shape, Mma::copying_threads, Entry>;
  using Chunks = ChunksOf<T>;

 public:
  HEED_DETAIL_KERNEL TileCopy(Arch& arch, const Source& source) : arch_(arch), source_(source) {}

  HEED_DETAIL_KERNEL const Source& source() const { return source_; }

  /// No other thread may still be using the tile.
  HEED_DETAIL_KERNEL void start(int first_row, int rows, Address tile) {
    if constexpr (std::is_empty_v<Staged>) {
      start_unstaged(first_row, rows, tile);
    } else if (!source_.is_in_chunks_of(T{})) {
      start_other(first_row, rows, tile);
    } else {
      for_each_chunk<T, Chunks::passes>(
          first_row, rows, [&](const Chunk* from, bool valid, Address offset, int n, const auto&) {
            staged_[n] = Mma::start_copy(arch_, from, valid, tile + offset);
          });
    }
  }

  /// Stores the chunks that `start` staged in registers.
  HEED_DETAIL_KERNEL void finish([[maybe_unused]] Address tile) const {
    if constexpr (!std::is_empty_v<Staged>) {
      if (!copies_tiles<Mma>(arch_) || !source_.is_in_chunks_of(T{})) return;
      const Chunks mine(thread_of<Mma>(arch_));
      HEED_DETAIL_UNROLL
      for (int n = 0; n < Chunks::passes * Chunks::turns; ++n) {
        if (!mine.has_row(n / Chunks::turns)) continue;
        Mma::finish_copy(arch_, staged_[n],
                         tile + mine.offset(n / Chunks::turns, n % Chunks::turns));
      }
    }
  }

  /// `start` and `finish` in one, which leaves staged chunks alone.
  HEED_DETAIL_KERNEL void start_unstaged(int first_row, int rows, Address tile) const {
    if (!source_.is_in_chunks_of(T{})) return start_other(first_row, rows, tile);
    // A look-up of a page is too much code to unroll.
    for_each_chunk<T, Source::may_convert ? 1 : 4>(
        first_row, rows, [&](const Chunk* from, bool valid, Address offset, int, const auto&) {
          copy_chunk(from, valid, tile + offset);
        });
  }

  /// Whether `widen` has anything to do.
  HEED_DETAIL_KERNEL bool widens() const {
    return with_narrow_type([](auto) {});
  }

  /// Converts, in place, the thread's own chunks of a source with another type.
  HEED_DETAIL_KERNEL void widen([[maybe_unused]] Address tile) const {
    if constexpr (Source::may_convert) {
      if (!copies_tiles<Mma>(arch_)) return;
      with_narrow_type([&]<class Narrow>(Narrow) {
        widen_chunks<Mma, Narrow>(arch_, ChunksOf<Narrow>(opaque(thread_of<Mma>(arch_))),
                                  source_.entries().element, tile);
      });
    }
  }

 private:
  HEED_DETAIL_KERNEL void copy_chunk(const Chunk* from, bool valid, Address to) const {
    Mma::finish_copy(arch_, Mma::start_copy(arch_, from, valid, to), to);
  }

  /// Calls `visit(from, valid, offset, n, cursor)` for the thread's n-th chunk, for each n.
  template <class Entry, int Unrolled, class Visit>
  HEED_DETAIL_KERNEL void for_each_chunk(int first_row, int rows, const Visit& visit) const {
    using Layout = ChunksOf<Entry>;
    if (!copies_tiles<Mma>(arch_)) return;
    const Layout mine(opaque(thread_of<Mma>(arch_)));
    const int columns = source_.columns() - mine.column;
    typename Source::Cursor cursor{};
    if (mine.row < rows) cursor = source_.cursor(first_row + mine.row);
    HEED_DETAIL_UNROLL_BY(Unrolled)
    for (int pass = 0; pass < Layout::passes; ++pass) {
      const int row = mine.row + pass * Layout::rows_per_pass;
      if (pass > 0 && row < rows) source_.advance(cursor, first_row + row, Layout::rows_per_pass);
      const auto* const from = reinterpret_cast<const Chunk*>(cursor.data);
      if (!mine.has_row(pass)) continue;
      HEED_DETAIL_UNROLL
      for (int turn = 0; turn < Layout::turns; ++turn) {
        visit(from + (mine.column / Layout::per_chunk + turn * Layout::row_threads),
              both(row < rows, turn * Layout::columns_per_turn < columns), mine.offset(pass, turn),
              pass * Layout::turns + turn, cursor);
      }
    }
  }

  /// Calls `use(Narrow{})` and returns true, if the source is in chunks of a type to widen.
  template <class Use>
  HEED_DETAIL_KERNEL bool with_narrow_type([[maybe_unused]] const Use& use) const {
    if constexpr (Source::may_convert) {
      const auto tries = [&]<class Narrow>(Narrow narrow) {
        if constexpr (std::same_as<Narrow, T>) {
          return false;
        } else {
          return source_.is_in_chunks_of(narrow) && (use(narrow), true);
        }
      };
      if (source_.is_in_chunks_of(std::int8_t{}) || source_.is_in_chunks_of(float8_e4m3{})) {
        use(QuantizedByte{});
        return true;
      }
      return tries(float16{}) || tries(bfloat16{});
    } else {
      return false;
    }
  }

  HEED_DETAIL_KERNEL void start_other(int first_row, int rows, Address tile) const {
    if (!with_narrow_type([&](auto narrow) { start_narrow(narrow, first_row, rows, tile); }))
      gather(first_row, rows, tile);
  }

  /// Copies each chunk as it is to the start of the room that it will fill once it is widened, and
  /// the row's scale to where `widen_chunks` looks for it.
  template <class Narrow>
  HEED_DETAIL_KERNEL void start_narrow(Narrow, int first_row, int rows, Address tile) const {
    using Layout = ChunksOf<Narrow>;
    for_each_chunk<Narrow, 1>(first_row, rows,
                              [&](const Chunk* from, bool valid, Address offset,
                                  [[maybe_unused]] int n, [[maybe_unused]] const auto& cursor) {
                                copy_chunk(from, valid, tile + offset);
                                if constexpr (std::same_as<Narrow, QuantizedByte>) {
                                  if (n % Layout::turns != 0) return;
                                  const Layout mine(thread_of<Mma>(arch_));
                                  copy_scale<Mma>(
                                      arch_, source_.stored, cursor.slot, source_.head, valid,
                                      tile + mine.offset(n / Layout::turns, 0, Chunks::per_chunk));
                                }
                              });
  }

  /// Copies a tile synchronously, one entry at a time, for strides that allow no chunks.
  HEED_DETAIL_KERNEL void gather(int first_row, int rows, Address tile) const {
    using Real = AccumulatorOf<T>;
    constexpr int per_chunk = Chunks::per_chunk;
    if (!copies_tiles<Mma>(arch_)) return;
    HEED_DETAIL_ROLLED
    for (unsigned n = opaque(thread_of<Mma>(arch_)); n < Shape::rows * Chunks::row_chunks;
         n += Mma::copying_threads) {
      // Neighbouring lanes take neighbouring rows, or else runs of chunks in neighbouring rows.
      constexpr unsigned run = Chunks::row_threads;
      const bool down = source_.is_column_major();
      const auto row = static_cast<int>((down ? n : n / run) % Shape::rows);
      const int column = per_chunk * static_cast<int>(down ? n / Shape::rows
                                                           : n / run / Shape::rows * run + n % run);
      const int left = row < rows ? source_.columns() - column : 0;
      const Address to = tile + Shape::offset(row, column);
      if constexpr (Source::may_convert) {
        HEED_DETAIL_ROLLED
        for (int i = 0; i < per_chunk; ++i) {
          const Real x =
              i < left ? source_.template entry<Real>(arch_, first_row + row, column + i) : 0;
          arch_.store(to + i * int{sizeof(T)}, static_cast<T>(x));
        }
      } else {
        Pack<T, per_chunk> chunk{};
        if (left > 0) {
          // The last entry of a row is read again in place of those beyond it, so no read has a
          // branch.
          HEED_DETAIL_UNROLL
          for (int i = 0; i < per_chunk; ++i) {
            const T x =
                source_.template entry<T>(arch_, first_row + row, column + min(i, left - 1));
            chunk.values[i] = i < left ? x : T{};
          }
        }
        Mma::store_chunk(arch_, bit_cast<Chunk>(chunk), to);
      }
    }
  }

  Arch& arch_;
  Source source_;
  Staged staged_[std::is_empty_v<Staged> ? 1 : Chunks::passes * Chunks::turns] = {};
};

}  // namespace heed::detail::gpu
