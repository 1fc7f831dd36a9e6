#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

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
  KvGradient(const Context<Real>& context, Scratch<Real>& scratch, const Array& gradient,
             const Array& operand, Real factor, Prefetcher& prefetcher)
      : ops_(context.ops),
        gradient_(gradient),
        factor_(factor),
        padded_dim_(round_up(gradient.extent[3], context.ops.lanes)),
        rows_(scratch.take_spread(
            gradient.is_present() ? context.plan.task_blocks * context.plan.block_rows : 0,
            padded_dim_)),
        paired_(context, scratch,
                gradient.is_present() ? dot_product_for(context, operand) : nullptr,
                {context.plan.task_blocks * context.plan.block_rows, gradient.extent[3],
                 context.plan.tile_keys, ops_.pitch},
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
    guarded_ = ops_.max_squared_norm(rows_, count, padded_dim_) == highest<Real>;
  }

  Matrix matrix(const Region& pairs) const {
    return matrix_of(gradient_, pairs.batches.begin, pairs.heads.begin / pairs.heads_per_kv_head,
                     pairs.keys, {0, gradient_.extent[3]});
  }

  void add(const ScorePanel<Real>& panel, Rows<Real> weights) const {
    if (!*this) return;
    const Region& pairs = panel.pairs;
    const std::int64_t first = pairs.queries.begin - panel.tile.queries.begin;
    if (paired_) {
      return paired_.add_to_rows({first, first + pairs.queries.size()}, weights, pairs.keys.size(),
                                 {factor_}, rows_of<Real>(matrix(pairs)));
    }
    std::array<const void*, max_block_rows> list;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::int64_t n = 0; n < pairs.queries.size(); ++n) {
      list[static_cast<std::size_t>(n)] = rows_[first + n];
    }
    row_ops_.accumulate({weights,
                         pairs.keys.size(),
                         {list.data(), pairs.queries.size(), element_of<Real>},
                         padded_dim_,
                         rows_of<Real>(matrix(pairs)),
                         nullptr,
                         factor_,
                         guarded_},
                        {});
  }

 private:
  const TileOps<Real>& ops_;
  const RowOps<Real>& row_ops_ = row_ops<Real>();
  const Array& gradient_;
  Real factor_;
  std::int64_t padded_dim_;
  Rows<Real> rows_;
  PairedSums<Real> paired_;
  bool guarded_ = false;
};

}  // namespace heed::detail::cpu
