#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/src/backward/order.hpp"
#include "cpu/src/backward/plan.hpp"
#include "cpu/src/common/context.hpp"
#include "cpu/src/common/paired_sums.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// Accumulates dK += dSᵀ·Q or dV += Pᵀ·dO, directly in the gradient's memory.
template <class Real>
class KvGradient {
 public:
  /// `operand` is Q or dO.
  KvGradient(const Context<Real>& context, Scratch<Real>& scratch, const Gradients& gradients,
             Side side, const Array& operand, Real factor, Prefetcher& prefetcher)
      : ops_(context.ops),
        side_(side),
        gradient_(gradients.of(side)),
        factor_(factor),
        padded_dim_(round_up(gradient_.extent[3], context.ops.lanes)),
        rows_(scratch.take_spread(
            gradient_.is_present() ? context.plan.task_blocks * context.plan.block_rows : 0,
            padded_dim_)),
        weights_(
            scratch.take_spread(gradient_.is_present() ? context.plan.tile_keys : 0, joined_rows)),
        paired_(context, scratch,
                gradient_.is_present() ? dot_product_for(context, operand) : nullptr,
                {context.plan.task_blocks * context.plan.block_rows, gradient_.extent[3],
                 context.plan.tile_keys, joined_rows},
                prefetcher) {}

  explicit operator bool() const { return gradient_.is_present(); }

  /// Begins a task. `load(rows)` fills in its `count` rows of Q (for dK) or of dO (for dV).
  template <class Load>
  void start(std::int64_t count, const Load& load) {
    if (!*this) return;
    load(rows_);
    if (paired_) return paired_.set_rows(rows_, count);
    for (std::int64_t row = 0; row < count; ++row)
      std::fill(rows_[row] + gradient_.extent[3], rows_[row] + padded_dim_, Real{0});
    guarded_ = ops_.has_non_finite(rows_, count, padded_dim_);
  }

  Matrix matrix(const Region& pairs) const {
    return matrix_of(gradient_, pairs.batches.begin, pairs.heads.begin / pairs.heads_per_kv_head,
                     pairs.keys, {0, gradient_.extent[3]});
  }

  /// The sums may wait for the next panels, until `end_tile`.
  void add(const ScorePanel<Real>& panel, Rows<Real> weights, const AccumulationOrder& order) {
    if (!*this) return;
    const Region& pairs = panel.pairs;
    const bool continues = pairs.queries.begin == waiting_.queries.end &&
                           pairs.keys.begin == waiting_.keys.begin &&
                           pairs.keys.end == waiting_.keys.end &&
                           joined_with(panel.tile, pairs).queries.contains(waiting_.queries.begin);
    if (!continues) flush(order, false);
    if (waiting_.queries.empty()) {
      waiting_ = pairs;
      first_row_ = pairs.queries.begin - panel.tile.queries.begin;
    }
    waiting_.queries.end = pairs.queries.end;
    ops_.load({weights.data, element_of<Real>, sizeof(Real), pairs.keys.size(),
               round_up(pairs.queries.size(), ops_.lanes), weights.pitch, 1},
              {weights_.data + pairs.queries.begin - waiting_.queries.begin, weights_.pitch});
  }

  void end_tile(const AccumulationOrder& order) { flush(order, true); }

 private:
  void flush(const AccumulationOrder& order, bool is_last) {
    const Region pairs = std::exchange(waiting_, {});
    if (!pairs.queries.empty())
      order.in_turn(side_, pairs.keys, is_last, [&] { add_product(pairs); });
  }

  void add_product(const Region& pairs) const {
    const std::int64_t count = pairs.queries.size();
    const Rows<Real> sums = rows_of<Real>(matrix(pairs));
    if (paired_) {
      return paired_.add_to_rows({first_row_, first_row_ + count}, weights_, pairs.keys.size(),
                                 {factor_}, sums);
    }
    std::array<const void*, joined_rows> list;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::int64_t n = 0; n < count; ++n)
      list[static_cast<std::size_t>(n)] = rows_[first_row_ + n];
    row_ops_.accumulate({weights_,
                         pairs.keys.size(),
                         {list.data(), count, element_of<Real>},
                         padded_dim_,
                         sums,
                         nullptr,
                         factor_,
                         guarded_},
                        {});
  }

  const TileOps<Real>& ops_;
  const RowOps<Real>& row_ops_ = row_ops<Real>();
  Side side_;
  const Array& gradient_;
  Real factor_;
  std::int64_t padded_dim_;
  Rows<Real> rows_;
  Rows<Real> weights_;  ///< of the pairs that are waiting
  PairedSums<Real> paired_;
  Region waiting_{};
  std::int64_t first_row_ = 0;  ///< of those, within the task
  bool guarded_ = false;
};

}  // namespace heed::detail::cpu
