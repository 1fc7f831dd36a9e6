#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/context.hpp"
#include "cpu/decode/plan.hpp"
#include "cpu/operands.hpp"
#include "cpu/row_ops.hpp"
#include "cpu/scratch.hpp"

namespace heed::detail::cpu {

/// Lists the rows of a tile of K or V: where they lie if it can, and else copied into scratch.
template <class Real>
class CacheReader {
 public:
  CacheReader(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands,
              Side side)
      : operands_(operands),
        side_(side),
        stored_(context.problem.stored(side)),
        width_(round_up(stored_.entries.extent[3], context.ops.lanes)),
        may_stay_(!operands.has_steps(side) && stored_.entries.stride[3] == 1 &&
                  width_ == stored_.entries.extent[3] &&
                  row_ops<Real>().takes(stored_.entries.element)),
        copies_(scratch.take_spread(decode_tile, width_)) {}

  /// In whole vectors.
  std::int64_t width() const { return width_; }

  /// Begins a task. For many rows it is cheaper to widen each entry once.
  void start(std::int64_t rows) {
    stays_ = may_stay_ && (rows <= 8 || stored_.entries.element == element_of<Real>());
  }

  /// Whether the listed rows still lack their scales.
  bool has_scales() const { return stays_ && stored_.storage.scales.given(); }

  /// Where `marks` is given and 0, the row is not read, and zeros stand in for it.
  RowList list(const Region& tile, const Real* marks) {
    const std::int64_t count = tile.keys.size();
    const void** const rows = rows_.data();
    if (stays_) {
      locate(tile, rows);
    } else {
      copy(tile, marks);
    }
    for (std::int64_t n = 0; marks != nullptr && n < count; ++n)
      rows[n] = marks[n] != 0 ? rows[n] : zeros;
    std::fill(rows + count, rows + round_up(count, widest_vector), zeros);
    return {rows, count, stays_ ? stored_.entries.element : element_of<Real>()};
  }

  /// Sets `factors` to `factor` times the scales that the rows lack.
  void list_scales(const Region& tile, Real factor, Real* factors) const {
    std::fill_n(factors, round_up(tile.keys.size(), widest_vector), factor);
    if (!has_scales()) return;
    const std::int64_t head = tile.heads.begin / tile.heads_per_kv_head;
    const Array& scales = stored_.storage.scales;
    for_each_run(stored_, tile, [&](std::int64_t first, RowSlot slot, const Matrix& run) {
      if (scales.element == element_of<Real>()) {
        const auto* const given =
            static_cast<const Real*>(scales.at(0, slot.block, head, slot.row));
        for (std::int64_t n = 0; n < run.rows; ++n)
          factors[first + n] = factor * given[n * scales.stride[3]];
      } else {
        for (std::int64_t n = 0; n < run.rows; ++n)
          factors[first + n] *= stored_.scale<Real>({slot.block, slot.row + n}, head);
      }
    });
  }

  RowPrefetch prefetch(const Region& tile) {
    const Array& entries = stored_.entries;
    if (entries.stride[3] != 1 || tile.empty()) return {};
    locate(tile, coming_.data());
    return {{coming_.data(), tile.keys.size()}, entries.extent[3] * entries.element_size};
  }

 private:
  alignas(cache_line) static constexpr Real zeros[max_head_width] = {};

  void locate(const Region& tile, const void** rows) const {
    for_each_run(stored_, tile, [&](std::int64_t first, RowSlot, const Matrix& run) {
      const std::int64_t step = run.row_stride * run.element_size;
#pragma GCC unroll 4
      for (std::int64_t n = 0; n < run.rows; ++n)
        rows[first + n] = static_cast<const char*>(run.data) + n * step;
    });
  }

  void copy(const Region& tile, const Real* marks) {
    Range wanted{0, tile.keys.size()};
    while (marks != nullptr && !wanted.empty() && marks[wanted.begin] == 0) ++wanted.begin;
    while (marks != nullptr && !wanted.empty() && marks[wanted.end - 1] == 0) --wanted.end;
    operands_.load(side_,
                   tile.with_keys({tile.keys.begin + wanted.begin, tile.keys.begin + wanted.end}),
                   copies_.from(wanted.begin));
    for (std::int64_t n = wanted.begin; n < wanted.end; ++n) {
      std::fill(copies_[n] + stored_.entries.extent[3], copies_[n] + width_, Real{0});
      rows_[static_cast<std::size_t>(n)] = copies_[n];
    }
  }

  const Operands<Real>& operands_;
  Side side_;
  Stored stored_;
  std::int64_t width_;
  bool may_stay_;
  bool stays_ = false;
  Rows<Real> copies_;
  std::array<const void*, decode_tile> rows_{};
  std::array<const void*, decode_tile> coming_{};
};

}  // namespace heed::detail::cpu
