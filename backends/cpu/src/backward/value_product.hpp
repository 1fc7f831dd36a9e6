#pragma once

#include <cstdint>

#include "cpu/src/backward/kv_gradient.hpp"
#include "cpu/src/backward/tables.hpp"
#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/paired_scores.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/panel_io.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

/// The backward pass of P·V, with whatever the formula adds to the values: from dO to dV and dP. If
/// the pipeline stops before Values, dO is already dP.
template <class Real>
class BackwardValueProduct {
 public:
  BackwardValueProduct(const Context<Real>& context, const Gradients& gradients,
                       const DerivativeFunctions<Real>& derivative, Scratch<Real>& scratch,
                       const Operands<Real>& operands, TableGradients<Real>& tables,
                       Prefetcher& prefetcher)
      : ops_(context.ops),
        d_out_(gradients.d_out),
        operands_(operands),
        tables_(tables),
        prefetcher_(prefetcher),
        has_values_(context.problem.stop == Stop::output),
        head_dim_(has_values_ ? context.problem.v.extent[3] : 0),
        d_values_(context, scratch, gradients, Side::values, d_out_, 1, prefetcher),
        value_term_(derivative.value_term, Lanes::queries, ops_.isa, scratch),
        d_out_panels_(scratch.take(context.plan.task_blocks * round_up(head_dim_, widest_vector),
                                   ops_.pitch)),
        packed_values_(scratch.take_spread(context.plan.tile_keys, head_dim_)),
        paired_(context, scratch,
                d_out_.element == element_of<bfloat16> ? operands.dot_for_rows_of(Side::values)
                                                       : nullptr,
                context.plan.task_blocks, head_dim_, prefetcher) {}

  /// The head dim of V, or 0 if there is no V.
  std::int64_t head_dim() const { return head_dim_; }

  /// Loads a task's rows of dO.
  void start(const Task& task, PanelIo<Real>& io) {
    d_values_.start(task.pairs.queries.size(), [&](Rows<Real> rows) {
      ops_.load(query_rows(d_out_, task.pairs, {0, head_dim_}), rows);
    });
    for (std::int64_t block = 0; has_values_ && block < task.blocks(); ++block) {
      const Matrix rows = query_rows(d_out_, task.block(block), {0, head_dim_});
      io.load(rows, 1, d_out_panel(block));
      if (paired_) paired_.set_panel(block, d_out_panel(block).data, rows.rows, 1);
    }
  }

  /// Queues a tile of V, and of dV in the output's slot.
  void prefetch(const Region& tile) {
    using Slot = Prefetcher::Slot;
    if (has_values_) prefetcher_.set(Slot::values, operands_.matrix(Side::values, tile));
    if (d_values_) prefetcher_.set(Slot::output, d_values_.matrix(tile));
  }

  void load(const Region& tile) {
    if (has_values_) values_ = operands_.read(Side::values, tile, packed_values_);
    if (paired_) paired_.set_keys(values_, tile.keys.size());
  }

  bool wants_d_values() const { return d_values_ || tables_.any(Flow::value); }

  /// dV += Pᵀ·dO, and the same for the value term's table. `weights` are P after all stages.
  void add_d_values(const ScorePanel<Real>& panel, Rows<Real> weights,
                    const AccumulationOrder& order) {
    d_values_.add(panel, weights, order);
    tables_.add(Flow::value, panel, weights, panel.scores);
  }

  void end_tile(const AccumulationOrder& order) { d_values_.end_tile(order); }

  /// dP = dO·Vᵀ for the loaded tile, plus dO times the value term of each pair.
  void compute_d_weights(const ScorePanel<Real>& panel, PanelIo<Real>& io, Rows<Real> d_weights) {
    const Region& pairs = panel.pairs;
    if (paired_) {
      paired_.multiply(panel.rows_of_tile(), panel.block, panel.lanes(), d_weights.data);
    } else if (has_values_) {
      ops_.score(values_.from(panel.rows_of_tile().begin), pairs.keys.size(), head_dim_,
                 d_out_panel(panel.block).data + panel.lane, pairs.queries.size(), d_weights.data,
                 prefetcher_);
    } else {
      io.load(query_rows(d_out_, pairs, pairs.keys), 1, d_weights);
    }
    if (value_term_) value_term_(panel.tile, pairs, d_weights, d_weights);
  }

 private:
  Rows<Real> d_out_panel(std::int64_t block) const {
    return d_out_panels_.from(block * round_up(head_dim_, widest_vector));
  }

  const TileOps<Real>& ops_;
  const Array& d_out_;
  const Operands<Real>& operands_;
  TableGradients<Real>& tables_;
  Prefetcher& prefetcher_;
  bool has_values_;
  std::int64_t head_dim_;
  KvGradient<Real> d_values_;
  PreparedFunction<Real> value_term_;
  Rows<Real> d_out_panels_;
  Rows<Real> packed_values_;
  PairedScores<Real> paired_;
  Rows<Real> values_{};
};

}  // namespace heed::detail::cpu
