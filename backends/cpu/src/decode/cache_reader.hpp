#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/wanted_keys.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// A run of a tile's rows in one KV head, which one call of a product takes.
struct CachePiece {
  std::int64_t head;   ///< counted from the tile's first KV head
  std::int64_t first;  ///< its first key, counted from the tile's first
  RowList list;
  RowPrefetcher prefetcher;  ///< the rows to prefetch during that call
};

/// Reads a tile of K or V as lists of row addresses, a piece at a time and in the order of memory.
/// Rows are read in place if the products can take their type and layout, and are otherwise copied
/// to scratch. Those of fp8 count as read in place, though each piece passes through L1 as float16.
template <class Real>
class CacheReader {
 public:
  CacheReader(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands,
              Side side)
      : operands_(operands),
        side_(side),
        stored_(context.problem.stored(side)),
        lanes_(context.ops.lanes),
        padded_dim_(round_up(stored_.entries.extent[3], lanes_)),
        may_read_in_place_(!operands.has_transforms(side) && stored_.entries.stride[3] == 1 &&
                           padded_dim_ == stored_.entries.extent[3] &&
                           (is_fp8() ? row_ops<Real>().widen_fp8 != nullptr
                                     : row_ops<Real>().reads_in_place(stored_.entries.element))),
        copies_(scratch.take_spread(max_decode_keys, padded_dim_)),
        addresses_(take_list<void>(scratch, 2 * max_kv_heads * max_decode_keys)),
        first_head_rows_(take_list<char>(scratch, max_decode_keys)),
        copied_(take_list<void>(scratch, max_decode_keys)) {}

  /// The head dim, rounded up to whole vectors.
  std::int64_t padded_dim() const { return padded_dim_; }

  /// Begins a task. With many query rows, it is cheaper to widen a narrow type once, into scratch,
  /// than in each product. A scale then multiplies the entries and not their product, which rounds
  /// differently, so for quantised rows the choice follows from one item alone.
  void start(const DecodeTask& task) {
    const bool has_few = rows_per_kv_head(task.pairs) <= few_rows;
    const bool widens_in_place =
        stored_.is_quantized() ? rows_per_item_and_kv_head(task.pairs) <= few_rows : has_few;
    in_place_ =
        may_read_in_place_ && (widens_in_place || stored_.entries.element == element_of<Real>);
    const bool is_stream = in_place_ && has_few && stored_.entries.stride[2] == padded_dim_;
    prefetch_rows_ = is_stream ? stream_prefetch_rows() : max_decode_keys;
    // With at most 8 FMA instructions for a cache line, the core has time to interleave prefetches.
    interleaved_ = in_place_ && has_few &&
                   8 * rows_per_kv_head(task.pairs) <= lanes_ * stored_.entries.element_size;
    // P·V makes several passes over its rows, and interleaved prefetches come in no one order. A
    // piece is then no longer than the lead.
    piece_keys_ = side_ == Side::values || interleaved_ ? prefetch_rows_ : max_decode_keys;
    if (in_place_ && is_fp8()) piece_keys_ = std::min(piece_keys_, fp8_piece_keys);
    if (kv_heads_of(task.pairs) > 1)
      piece_keys_ = std::min(round_up(stored_.entries.extent[2], widest_vector), max_decode_keys);
  }

  /// Calls `use(piece)` for each piece of a tile. A row that is not wanted is not read, and zeros
  /// stand in for it. The last pieces prefetch the start of the `next` tile, which may be empty.
  template <class Use>
  void read(const Region& tile, const WantedKeys<Real>& wanted, const Region& next,
            const Use& use) {
    const std::int64_t heads = kv_heads_of(tile);
    const void** const end = list(tile, &wanted, addresses_);
    const void** fetched_end = stored_.entries.stride[3] == 1 ? end : addresses_;
    if (fetched_end == end && !next.empty()) {
      const std::int64_t keys = std::min(
          prefetch_rows_, round_up(divide_up(prefetch_rows_, kv_heads_of(next)), piece_keys_));
      const Range first = Range{next.keys.begin, next.keys.begin + keys}.within(next.keys);
      fetched_end = list(next.with_keys(first), nullptr, end);
    }
    const void** rows = addresses_;
    const void** fetched =
        std::min(addresses_ + std::min(prefetch_rows_, end - addresses_), fetched_end);
    for (std::int64_t first = 0; first < tile.keys.size(); first += piece_keys_) {
      const std::int64_t count = std::min(piece_keys_, tile.keys.size() - first);
      const std::int64_t padded = round_up(count, widest_vector);
      for (std::int64_t head = 0; head < heads; ++head, rows += padded) {
        const RowList ahead{fetched, std::min(padded, fetched_end - fetched)};
        fetched += ahead.count;
        CachePiece piece{head,
                         first,
                         {rows, count, stored_.entries.element},
                         {ahead, row_bytes(), interleaved_}};
        if (!in_place_) {
          piece.list = copy(tile, head, first, piece.list);
        } else if (is_fp8()) {
          piece.list = widen(piece.list, piece.prefetcher.split_off(count / 3));
        }
        use(piece);
      }
    }
  }

  /// Multiplies a tile's scores or weights by `factor`, and by the dequantisation scales of rows
  /// that were read in place. A weight of 0 stays 0, whatever its scale.
  void scale(const Region& tile, Real factor, Rows<Real> entries) const {
    if (!has_scales() && factor == 1) return;
    if (has_scales() && is_fp8()) factor *= fp8_factor;
    const std::int64_t rows = rows_per_kv_head(tile);
    for (std::int64_t head = 0; head < kv_heads_of(tile); ++head) {
      alignas(cache_line) Real factors[max_decode_keys];
      list_scales(tile, head, factor, factors);
      row_ops<Real>().scale_columns(entries.from(head * rows), rows, tile.keys.size(), factors,
                                    side_ == Side::values);
    }
  }

 private:
  alignas(cache_line) static constexpr Real zeros[max_head_dim] = {};
  /// So that a piece stays in L1 once it is widened; a tuning value, as is the share of the
  /// prefetches that are made meanwhile.
  static constexpr std::int64_t fp8_piece_keys = 64;

  template <class T>
  static const T** take_list(Scratch<Real>& scratch, std::int64_t count) {
    return static_cast<const T**>(scratch.take_bytes(count * std::int64_t{sizeof(void*)}));
  }

  std::int64_t row_bytes() const {
    return stored_.entries.extent[3] * stored_.entries.element_size;
  }

  bool is_fp8() const { return stored_.entries.element == element_of<float8_e4m3>; }

  /// Whether the rows are quantised and read in place, so that their scales are still to be
  /// applied.
  bool has_scales() const { return in_place_ && stored_.is_quantized(); }

  /// Sets each key's entry of `factors` to `factor`, times its scale in `head` if `has_scales()`.
  void list_scales(const Region& tile, std::int64_t head, Real factor, Real* factors) const {
    const std::int64_t kv_head = tile.heads.begin / tile.heads_per_kv_head + head;
    const bool varies = has_scales() && stored_.storage.has_row_scales();
    std::fill_n(factors, round_up(tile.keys.size(), widest_vector),
                has_scales() && !varies ? factor * stored_.scale<Real>({}, kv_head) : factor);
    if (!varies) return;
    const Array& scales = stored_.storage.scales;
    for_each_run(stored_, tile, [&](std::int64_t first, RowSlot slot, const Matrix& run) {
      if (scales.element == element_of<Real>) {
        const auto* const stored_scales =
            static_cast<const Real*>(scales.at(0, slot.block, kv_head, slot.row));
        for (std::int64_t n = 0; n < run.rows; ++n)
          factors[first + n] = factor * stored_scales[n * scales.stride[3]];
      } else {
        for (std::int64_t n = 0; n < run.rows; ++n)
          factors[first + n] *= stored_.scale<Real>({slot.block, slot.row + n}, kv_head);
      }
    });
  }

  /// How many contiguous rows to prefetch ahead when memory bandwidth sets the pace: a page for
  /// each stream. More is slower on Zen 3 and Zen 4.
  std::int64_t stream_prefetch_rows() const {
    constexpr std::int64_t lead_bytes = RowPrefetcher::most_streams * RowPrefetcher::page_bytes;
    const std::int64_t rows = lead_bytes / std::max<std::int64_t>(row_bytes(), 1);
    return std::clamp<std::int64_t>(round_up(rows, widest_vector), widest_vector, max_decode_keys);
  }

  /// Writes the addresses of a tile's rows to `to`, piece after piece, each piece padded to whole
  /// vectors. Returns the end of what it wrote.
  const void** list(const Region& tile, const WantedKeys<Real>* wanted, const void** to) {
    for_each_run(stored_, tile, [&](std::int64_t first, RowSlot, const Matrix& run) {
      const std::int64_t row_stride = run.row_stride * run.element_size;
      const char* row = static_cast<const char*>(run.data);
#pragma GCC unroll 4
      for (const char** at = first_head_rows_ + first; at < first_head_rows_ + first + run.rows;
           row += row_stride)
        *at++ = row;
    });
    const std::int64_t heads = kv_heads_of(tile);
    const std::int64_t head_bytes = stored_.entries.stride[1] * stored_.entries.element_size;
    for (std::int64_t first = 0; first < tile.keys.size(); first += piece_keys_) {
      const std::int64_t count = std::min(piece_keys_, tile.keys.size() - first);
      for (std::int64_t head = 0; head < heads; ++head) {
#pragma GCC unroll 4
        for (std::int64_t n = 0; n < count; ++n)
          to[n] = first_head_rows_[first + n] + head * head_bytes;
        if (const Real* const marks = wanted != nullptr ? wanted->marks(head) : nullptr) {
          for (std::int64_t n = 0; n < count; ++n) to[n] = marks[first + n] != 0 ? to[n] : zeros;
        }
        to = std::fill_n(to + count, round_up(count, widest_vector) - count, zeros);
      }
    }
    return to;
  }

  /// Widens a piece of fp8 into scratch, with its padding, and lists the copies.
  RowList widen(const RowList& listed, const RowPrefetcher& prefetcher) {
    const std::int64_t padded = round_up(listed.count, widest_vector);
    const Rows<float16> halves{reinterpret_cast<float16*>(copies_.data), padded_dim_};
    row_ops<Real>().widen_fp8({listed.rows, padded, listed.element}, padded_dim_, halves,
                              prefetcher);
    for (std::int64_t n = 0; n < padded; ++n) copied_[n] = halves[n];
    return {copied_, listed.count, element_of<float16>};
  }

  /// Loads a piece into scratch, from its first wanted row to its last, and lists the copies.
  RowList copy(const Region& tile, std::int64_t head, std::int64_t first, const RowList& listed) {
    Range wanted{0, listed.count};
    while (!wanted.empty() && listed.rows[wanted.begin] == zeros) ++wanted.begin;
    while (!wanted.empty() && listed.rows[wanted.end - 1] == zeros) --wanted.end;
    const std::int64_t key = tile.keys.begin + first;
    Region piece = tile.with_keys({key + wanted.begin, key + wanted.end});
    piece.heads.begin += head * tile.heads_per_kv_head;
    operands_.load(side_, piece, copies_.from(wanted.begin));
    std::fill_n(copied_, round_up(listed.count, widest_vector), zeros);
    for (std::int64_t n = wanted.begin; n < wanted.end; ++n) {
      std::fill(copies_[n] + stored_.entries.extent[3], copies_[n] + padded_dim_, Real{0});
      if (listed.rows[n] != zeros) copied_[n] = copies_[n];
    }
    return {copied_, listed.count, element_of<Real>};
  }

  const Operands<Real>& operands_;
  Side side_;
  OperandRows stored_;
  std::int64_t lanes_;
  std::int64_t padded_dim_;
  bool may_read_in_place_;
  bool in_place_ = false;
  bool interleaved_ = false;
  std::int64_t prefetch_rows_ = 0;  ///< how far ahead to prefetch
  std::int64_t piece_keys_ = 0;
  Rows<Real> copies_;
  const void** addresses_;        ///< of a tile's rows, and the next tile's first rows
  const char** first_head_rows_;  ///< the address of each key in the tile's first head
  const void** copied_;
};

}  // namespace heed::detail::cpu
