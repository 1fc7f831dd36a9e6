#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/scratch.hpp"
#include "cpu/src/gather/plan.hpp"
#include "cpu/src/gather/schedule.hpp"

namespace heed::detail::cpu {

/// Some numbers for each row of a task, and panels into which any of those rows can be transposed.
/// A row is an operand's features, padded with zeros, and then any `states`.
template <class Real>
class TaskRows {
 public:
  TaskRows(const GatherContext<Real>& context, Scratch<Real>& scratch, std::int64_t features,
           std::int64_t states = 0)
      : ops_(context.ops),
        first_state_(round_up(features, widest_vector)),
        columns_(first_state_ + states),
        rows_(scratch.take(context.task_rows(), round_up(columns_, widest_vector))),
        staging_(scratch.take_spread(ops_.block_rows, columns_)),
        panels_(scratch.take(context.plan.task_blocks * rows_.pitch, ops_.pitch)) {}

  Real* operator[](std::int64_t row) const { return rows_[row]; }
  Real* states(std::int64_t row) const { return rows_[row] + first_state_; }

  /// The rows of one of a task's `heads`.
  Rows<Real> of_head(std::int64_t head, std::int64_t heads) const {
    return {rows_[head], heads * rows_.pitch};
  }

  void clear(std::int64_t count) const { std::fill(rows_[0], rows_[count], Real{0}); }

  /// Whether any of the first `count` rows may have a feature that is not finite.
  bool has_non_finite(std::int64_t count) const {
    return ops_.has_non_finite(rows_, count, first_state_);
  }

  Real* panel(std::int64_t number) const { return panels_[number * rows_.pitch]; }
  /// One state of all the rows in a panel.
  Real* panel_state(std::int64_t number, std::int64_t state) const {
    return panels_[number * rows_.pitch + first_state_ + state];
  }

  void to_panel(std::int64_t number, Numbers rows, Real factor = 1) const {
    const std::int64_t count = std::ssize(rows);
    if (!is_whole_vectors(rows)) {
      for (std::int64_t n = 0; const std::int32_t row : rows)
        std::copy_n(rows_[row], rows_.pitch, staging_[n++]);
      std::fill(staging_[count], staging_[round_up(count, ops_.lanes)], Real{0});
    }
    ops_.transpose(is_whole_vectors(rows) ? rows_.from(rows.front()) : staging_, count, columns_,
                   factor, {panel(number), ops_.pitch});
  }

  void from_panel(std::int64_t number, Numbers rows) const {
    ops_.transpose({panel(number), ops_.pitch}, columns_, std::ssize(rows), 1,
                   is_whole_vectors(rows) ? rows_.from(rows.front()) : staging_);
    if (is_whole_vectors(rows)) return;
    for (std::int64_t n = 0; const std::int32_t row : rows)
      std::copy_n(staging_[n++], rows_.pitch, rows_[row]);
  }

 private:
  /// Whether rows are adjacent and fill their vectors, so that they need no staging.
  bool is_whole_vectors(Numbers rows) const {
    return rows.back() - rows.front() + 1 == std::ssize(rows) && std::ssize(rows) % ops_.lanes == 0;
  }

  const TileOps<Real>& ops_;
  std::int64_t first_state_;
  std::int64_t columns_;
  Rows<Real> rows_;
  Rows<Real> staging_;
  Rows<Real> panels_;
};

}  // namespace heed::detail::cpu
