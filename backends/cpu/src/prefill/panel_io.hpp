#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/scratch.hpp"
#include "cpu/src/simd/tile_ops.hpp"

namespace heed::detail::cpu {

/// Transposes one block's rows of an operand into a panel, and a panel back into rows.
template <class Real>
class PanelIo {
 public:
  PanelIo(const TileOps<Real>& ops, Scratch<Real>& scratch, std::int64_t max_columns)
      : ops_(ops), staging_(scratch.take_spread(ops.block_rows, max_columns)) {}

  void load(const Matrix& from, Real factor, Rows<Real> panel) {
    if (is_whole_vectors<Real>(from, ops_.lanes)) {
      return ops_.transpose(rows_of<Real>(from), from.rows, from.columns, factor, panel);
    }
    ops_.load(from, staging_);
    load_staged(from.rows, from.columns, factor, panel);
  }

  /// Where a caller may put rows, for `load_staged`.
  Rows<Real> staging() const { return staging_; }

  void load_staged(std::int64_t rows, std::int64_t columns, Real factor, Rows<Real> panel) {
    // Stale data in the unused lanes of the last vector might be subnormal, and so slow.
    std::fill(staging_[rows], staging_[round_up(rows, ops_.lanes)], Real{0});
    ops_.transpose(staging_, rows, columns, factor, panel);
  }

  /// Writes the rows whose bits are set in `wanted`.
  void store(Rows<Real> panel, const Matrix& to, std::uint64_t wanted = all_rows) {
    if (wanted == all_rows && is_whole_vectors<Real>(to, ops_.lanes)) {
      return ops_.transpose(panel, to.columns, to.rows, 1, rows_of<Real>(to));
    }
    ops_.transpose(panel, to.columns, to.rows, 1, staging_);
    if (wanted == all_rows) return ops_.store(staging_, to);
    for (std::int64_t row = 0; row < to.rows; ++row) {
      if ((wanted >> row & 1) != 0) ops_.store(staging_.from(row), to.row(row));
    }
  }

  static constexpr std::uint64_t all_rows = ~0ULL;

 private:
  const TileOps<Real>& ops_;
  Rows<Real> staging_;
};

}  // namespace heed::detail::cpu
