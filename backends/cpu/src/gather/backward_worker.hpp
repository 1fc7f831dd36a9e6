#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/backward/order.hpp"
#include "cpu/src/backward/row_states.hpp"
#include "cpu/src/gather/scores.hpp"
#include "cpu/src/gather/softmax.hpp"
#include "cpu/src/gather/tables.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// The main loop of the backward kernel that gathers. A panel takes the same five products as in
/// BackwardWorker, and the rows of dK and dV are scattered.
template <class Real>
class GatherBackwardWorker {
 public:
  GatherBackwardWorker(const GatherContext<Real>& context, const Gradients& gradients,
                       const DerivativeFunctions<Real>& derivative, Scratch<Real>& scratch)
      : problem_(context.problem),
        ops_(context.ops),
        gradients_(gradients),
        scores_(context, scratch, derivative.score.tree != nullptr || !derivative.tables.empty()),
        d_out_(context, scratch, problem_.v.extent[3], state_count),
        d_queries_(context, scratch, problem_.q.extent[3]),
        statistics_(context, scratch, 0, GatheredSoftmax<Real>::states),
        softmax_(context, statistics_),
        products_(ops_, scratch),
        tables_(context, derivative.tables, scratch),
        reweight_(context.functions.weight, ops_.isa, scratch),
        value_term_(derivative.value_term, ops_.isa, scratch),
        score_derivative_(derivative.score, ops_.isa, scratch),
        gradient_(scratch.take(context.plan.tile_keys, ops_.pitch)),
        spare_(scratch.take(context.plan.tile_keys, ops_.pitch)) {
    std::ranges::fill(ones_, Real{1});
  }

  void run(const Region& task, bool by_block, const AccumulationOrder& order) {
    scores_.start(task, by_block);
    load_rows(task);
    if (has_softmax(problem_)) load_states(task);

    const auto start_keys = [&](Numbers keys) { order.skip_to(keys.front()); };
    const auto open = [&](std::int64_t panel, Numbers rows) {
      d_out_.to_panel(panel, rows);
      d_queries_.to_panel(panel, rows);
    };
    const auto close = [&](std::int64_t panel, Numbers rows) {
      d_queries_.from_panel(panel, rows);
    };
    const auto use = [&](const GatheredPanel<Real>& panel) { backward_panel(panel, order); };
    scores_.run({start_keys, open, close, use});
    store_queries(task);
  }

 private:
  /// A RowState follows each row of dO.
  enum : std::int64_t { row_max, factor, delta, state_count };

  void load_rows(const Region& task) {
    const std::int64_t rows = row_count(task);
    d_out_.clear(rows);
    d_queries_.clear(rows);
    scores_.for_each_head([&](const Region& head, std::int64_t n) {
      ops_.load(query_rows(gradients_.d_out, head, {0, problem_.v.extent[3]}),
                d_out_.of_head(n, task.heads.size()));
    });
    guards_queries_ = scores_.queries.has_non_finite(rows);
    guards_d_out_ = d_out_.has_non_finite(rows);
  }

  /// As RowStates::start.
  void load_states(const Region& task) {
    bool is_coarse = false;
    for (std::int64_t row = 0; row < row_count(task); ++row) {
      is_coarse = is_coarse || RowState<Real>::is_coarse(problem_.lse.real<Real>(
                                   0, task.batches.begin, row_of(task, row).heads.begin,
                                   row_of(task, row).queries.begin));
    }
    if (is_coarse) recompute_statistics(task);
    for (std::int64_t row = 0; row < row_count(task); ++row) {
      const Region at = row_of(task, row);
      RowState<Real> state =
          RowState<Real>::of(problem_, gradients_, at.batches.begin, at.heads.begin,
                             at.queries.begin, products_.of(problem_, gradients_, at, 0));
      if (is_coarse) state = state.refined(softmax_.row_max(row), softmax_.row_sum(row));
      state.write_sink_term(problem_, gradients_, at.batches.begin, at.heads.begin,
                            at.queries.begin);
      std::ranges::copy(std::array{state.row_max, state.factor, state.delta}, d_out_.states(row));
    }
  }

  void recompute_statistics(const Region& task) {
    const auto open = [&](std::int64_t panel, Numbers rows) { statistics_.to_panel(panel, rows); };
    const auto close = [&](std::int64_t panel, Numbers rows) {
      statistics_.from_panel(panel, rows);
    };
    const auto use = [&](const GatheredPanel<Real>& panel) { softmax_.step(panel); };
    softmax_.start(task, 0);
    scores_.run({{}, open, close, use});
  }

  /// Recomputes P from a panel's scores, and goes back through the pipeline to every gradient.
  void backward_panel(const GatheredPanel<Real>& panel, const AccumulationOrder& order) {
    const Rows<Real> weights = panel.scores;
    const std::int64_t keys = panel.keys();
    const std::int64_t lanes = panel.lanes();
    const auto state = [&](std::int64_t which) { return d_out_.panel_state(panel.number, which); };
    const bool softmax = has_softmax(problem_);
    if (softmax && !ops_.recompute_p(weights.data, keys, lanes, state(row_max), state(factor)))
      return;

    const Range span{panel.tile.line_keys.front(), panel.tile.line_keys.back() + 1};
    const bool is_last = panel.rows.back() + 1 == row_count(scores_.task);

    // dV += Pᵀ·dO
    if (reweight_) reweight_(panel, weights, spare_);
    order.in_turn(Side::values, span, is_last, [&] {
      scatter(Side::values, panel, reweight_ ? spare_ : weights, d_out_, 1, guards_d_out_);
    });
    tables_.add(Flow::value, panel, reweight_ ? spare_ : weights, weights);

    // dP = dO·Vᵀ
    scores_.values.score(panel.part, d_out_.panel(panel.number), lanes, gradient_.data);
    if (value_term_) value_term_(panel, gradient_, gradient_);
    tables_.add(Flow::weight, panel, gradient_, weights);
    if (reweight_) reweight_(panel, gradient_, gradient_);

    // dS = P * (dP - delta), and on through the score function
    if (softmax) {
      ops_.softmax_backward(weights.data, keys, lanes, state(delta), gradient_.data);
    } else if (panel.keep.data != nullptr) {
      ops_.mask(panel.keep, keys, lanes, 0, gradient_);
    }
    tables_.add(Flow::score, panel, gradient_, panel.raw_scores);
    if (score_derivative_) {
      score_derivative_(panel, panel.raw_scores, spare_);
      ops_.chain(spare_.data, keys, lanes, gradient_.data);
    }

    // dK += dSᵀ·Q, and dQ += dS·K
    order.in_turn(Side::keys, span, is_last, [&] {
      scatter(Side::keys, panel, gradient_, scores_.queries, static_cast<Real>(problem_.scale),
              guards_queries_);
    });
    if (!gradients_.of(Side::queries).is_present()) return;
    scores_.keys.accumulate(panel.part, gradient_.data, ones_, lanes, scores_.keys.has_non_finite(),
                            d_queries_.panel(panel.number));
  }

  /// Adds `scale` times the product of `weights` and the panel's `rows` to its keys' gradients.
  void scatter(Side side, const GatheredPanel<Real>& panel, Rows<Real> weights,
               const TaskRows<Real>& rows, Real scale, bool guarded) const {
    const Array& gradient = gradients_.of(side);
    if (!gradient.is_present()) return;
    const GatheredTile& tile = panel.tile;
    std::array<const void*, max_block_rows> list;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::ranges::transform(panel.rows, list.begin(), [&](std::int32_t row) { return rows[row]; });
    const std::int64_t head = tile.heads.begin / tile.heads_per_kv_head;
    for_each_run(tile.line_keys, [&](std::int64_t n, Range run) {
      row_ops_.accumulate(
          {.weights = weights.from(n),
           .rows = run.size(),
           .list = {list.data(), panel.lanes(), element_of<Real>},
           .padded_dim = round_up(gradient.extent[3], ops_.lanes),
           .out = rows_of<Real>(matrix_of(gradient, tile.batches.begin, head, run, {})),
           .factor = scale,
           .guarded = guarded},
          {});
    });
  }

  void store_queries(const Region& task) const {
    const Array& gradient = gradients_.of(Side::queries);
    if (!gradient.is_present()) return;
    for (std::int64_t row = 0; row < row_count(task); ++row) {
      row_ops_.scale_row(d_queries_[row], round_up(gradient.extent[3], ops_.lanes),
                         static_cast<Real>(problem_.scale));
    }
    scores_.for_each_head([&](const Region& head, std::int64_t n) {
      ops_.store(d_queries_.of_head(n, task.heads.size()),
                 query_rows(gradient, head, {0, gradient.extent[3]}));
    });
  }

  alignas(cache_line) Real ones_[max_block_rows];
  const Problem& problem_;
  const TileOps<Real>& ops_;
  const RowOps<Real>& row_ops_ = row_ops<Real>();
  const Gradients& gradients_;
  GatheredScores<Real> scores_;
  TaskRows<Real> d_out_;
  TaskRows<Real> d_queries_;
  TaskRows<Real> statistics_;  ///< for rows whose lse is too coarse
  GatheredSoftmax<Real> softmax_;
  OutputProducts<Real> products_;
  GatheredTables<Real> tables_;
  GatheredFunction<Real> reweight_;
  GatheredFunction<Real> value_term_;
  GatheredFunction<Real> score_derivative_;
  Rows<Real> gradient_;  ///< dP, and then dS
  Rows<Real> spare_;
  // Whether the task's rows may hold a NaN or an infinity.
  bool guards_queries_ = false;
  bool guards_d_out_ = false;
};

}  // namespace heed::detail::cpu
