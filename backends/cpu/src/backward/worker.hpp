#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cpu/src/backward/kv_gradient.hpp"
#include "cpu/src/backward/order.hpp"
#include "cpu/src/backward/row_states.hpp"
#include "cpu/src/backward/tables.hpp"
#include "cpu/src/backward/value_product.hpp"
#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/paired_sums.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/panel_io.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

/// The backward kernel's main loop. Each thread has one worker, which runs one task at a time. A
/// panel takes five products: S = Q·Kᵀ, dV += Pᵀ·dO, dP = dO·Vᵀ, dK += dSᵀ·Q and dQ += dS·K.
template <class Real>
class BackwardWorker {
 public:
  BackwardWorker(const Context<Real>& context, const Gradients& gradients,
                 const DerivativeFunctions<Real>& derivative, Scratch<Real>& scratch)
      : context_(context),
        problem_(context.problem),
        ops_(context.ops),
        gradients_(gradients),
        head_dim_(problem_.q.is_present() ? problem_.q.extent[3] : 0),
        operands_(context, scratch),
        tiles_(context, scratch, operands_, task_, prefetcher_,
               derivative.score.tree != nullptr || !derivative.tables.empty()),
        states_(context, gradients, scratch, task_),
        tables_(context, derivative.tables, scratch),
        d_keys_(context, scratch, gradients, Side::keys, problem_.q,
                static_cast<Real>(problem_.scale), prefetcher_),
        value_product_(context, gradients, derivative, scratch, operands_, tables_, prefetcher_),
        reweight_(context.functions.weight, Lanes::queries, ops_.isa, scratch),
        score_derivative_(derivative.score, Lanes::queries, ops_.isa, scratch),
        d_queries_(scratch.take(context.plan.task_blocks * round_up(head_dim_, widest_vector),
                                ops_.pitch)),
        keys_(scratch.take_spread(context.plan.tile_keys, head_dim_)),
        paired_keys_(context, scratch, dot_product_for(context, problem_.k),
                     {context.plan.tile_keys, head_dim_, context.plan.tile_keys, ops_.pitch},
                     prefetcher_),
        gradient_(scratch.take(context.plan.tile_keys, ops_.pitch)),
        spare_(scratch.take(context.plan.tile_keys, ops_.pitch)),
        io_(ops_, scratch,
            std::max({head_dim_, value_product_.head_dim(), context.plan.tile_keys})) {
    std::ranges::fill(ones_, Real{1});
  }

  void run(const Region& task, const AccumulationOrder& order) {
    task_ = {task, context_.plan.block_rows};
    load_rows();
    if (has_softmax(problem_)) {
      states_.start([&](const auto& visit) {
        for_each_tile([&](const TileVisit& tile_visit, const KeyTile&) {
          tiles_.for_each_scored_panel(tile_visit, visit);
        });
      });
    }
    for_each_tile([&](const TileVisit& tile_visit, const KeyTile& next) {
      order.skip_to(tile_visit.keys.begin);
      prefetch_tile(task.with_keys(next.keys));
      loaded_ = false;
      tiles_.for_each_scored_panel(
          tile_visit, [&](const ScorePanel<Real>& panel) { backward_panel(panel, order); });
      value_product_.end_tile(order);
      d_keys_.end_tile(order);
      tables_.flush();
    });
    store_queries();
  }

 private:
  /// dQ, or the gradient of given scores.
  const Array& d_source() const { return gradients_.of(Side::queries); }
  bool wants_queries() const { return d_source().is_present() && problem_.q.is_present(); }
  Rows<Real> d_query(std::int64_t block) const {
    return d_queries_.from(block * round_up(head_dim_, widest_vector));
  }

  template <class Visit>
  void for_each_tile(const Visit& visit) {
    KeptTiles<KeyOrder::ascending> tiles(task_.pairs.keys, context_.plan.tile_keys);
    const auto coverage = [&](Range keys) {
      return context_.functions.coverage(task_.pairs.with_keys(keys));
    };
    for (KeyTile next = tiles.next(coverage); next;) {
      const TileVisit tile_visit{std::exchange(next, tiles.next(coverage)), {0, task_.blocks()}};
      visit(tile_visit, next);
    }
  }

  void load_rows() {
    const Region& pairs = task_.pairs;
    tiles_.load_queries();
    d_keys_.start(pairs.queries.size(),
                  [&](Rows<Real> rows) { operands_.load(Side::queries, pairs, rows); });
    value_product_.start(task_, io_);
    if (wants_queries()) std::fill(d_query(0).data, d_query(task_.blocks()).data, Real{0});
  }

  void prefetch_tile(const Region& tile) {
    using Slot = Prefetcher::Slot;
    if (problem_.k.is_present()) prefetcher_.set(Slot::keys, operands_.matrix(Side::keys, tile));
    value_product_.prefetch(tile);
    if (d_keys_) prefetcher_.set(Slot::queries, d_keys_.matrix(tile));  // Q's slot is free
  }

  void load_tile(const Region& tile) {
    value_product_.load(tile);
    if (!wants_queries()) return;
    operands_.load(Side::keys, tile, keys_);
    if (paired_keys_) return paired_keys_.set_rows(keys_, tile.keys.size());
    guards_keys_ = ops_.has_non_finite(keys_, tile.keys.size(), head_dim_);
  }

  /// Recomputes P from a panel's scores, and goes back through the pipeline to every gradient.
  void backward_panel(const ScorePanel<Real>& panel, const AccumulationOrder& order) {
    const auto& [tile, pairs, block, lane, weights, raw_scores, keep] = panel;
    const std::int64_t keys = pairs.keys.size();
    const std::int64_t queries = pairs.queries.size();
    const bool softmax = has_softmax(problem_);
    if (softmax && !ops_.recompute_p(weights.data, keys, queries, states_.row_max(panel),
                                     states_.factors(panel)))
      return;
    // dV += Pᵀ·dO
    if (value_product_.wants_d_values()) {
      if (reweight_) reweight_(tile, pairs, weights, spare_);
      value_product_.add_d_values(panel, reweight_ ? spare_ : weights, order);
    }
    if (!(d_source().is_present() || d_keys_ || tables_.any(Flow::score) ||
          tables_.any(Flow::weight)))
      return;

    // dP = dO·Vᵀ
    if (!std::exchange(loaded_, true)) load_tile(tile);
    value_product_.compute_d_weights(panel, io_, gradient_);
    tables_.add(Flow::weight, panel, gradient_, weights);
    // A weight stage multiplies by a factor, so it is its own backward pass.
    if (reweight_) reweight_(tile, pairs, gradient_, gradient_);

    // dS = P * (dP - delta), and on through the score function
    if (softmax) {
      ops_.softmax_backward(weights.data, keys, queries, states_.deltas(panel), gradient_.data);
    } else if (keep.data != nullptr) {
      ops_.mask(keep, keys, queries, 0, gradient_);
    }
    tables_.add(Flow::score, panel, gradient_, raw_scores);
    if (score_derivative_) {
      score_derivative_(tile, pairs, raw_scores, spare_);
      ops_.chain(spare_.data, keys, queries, gradient_.data);
    }

    // dK += dSᵀ·Q, and dQ += dS·K
    d_keys_.add(panel, gradient_, order);
    if (wants_queries() && paired_keys_) {
      paired_keys_.add_to_panel(panel.rows_of_tile(), gradient_, queries, {}, nullptr,
                                d_query(block).data + lane);
    } else if (wants_queries()) {
      ops_.accumulate(keys_.from(panel.rows_of_tile().begin), keys, head_dim_, gradient_.data,
                      ones_, queries, guards_keys_, d_query(block).data + lane, prefetcher_);
    } else if (d_source().is_present()) {
      io_.store(gradient_, query_rows(d_source(), pairs, pairs.keys));
    }
  }

  void store_queries() {
    for (std::int64_t block = 0; wants_queries() && block < task_.blocks(); ++block) {
      const Matrix to = query_rows(d_source(), task_.block(block), {0, head_dim_});
      ops_.scale(d_query(block).data, head_dim_, to.rows, static_cast<Real>(problem_.scale));
      io_.store(d_query(block), to);
    }
  }

  alignas(cache_line) Real ones_[max_block_rows];
  const Context<Real>& context_;
  const Problem& problem_;
  const TileOps<Real>& ops_;
  const Gradients& gradients_;
  std::int64_t head_dim_;
  Task task_;
  Prefetcher prefetcher_;
  Operands<Real> operands_;
  ScoreTiles<Real> tiles_;
  RowStates<Real> states_;
  TableGradients<Real> tables_;
  KvGradient<Real> d_keys_;
  BackwardValueProduct<Real> value_product_;
  PreparedFunction<Real> reweight_;
  PreparedFunction<Real> score_derivative_;
  Rows<Real> d_queries_;  ///< a panel for each block
  Rows<Real> keys_;
  PairedSums<Real> paired_keys_;
  Rows<Real> gradient_;  ///< dP, and then dS
  Rows<Real> spare_;
  PanelIo<Real> io_;
  bool loaded_ = false;
  bool guards_keys_ = false;  ///< whether the tile of K holds a NaN or an infinity
};

}  // namespace heed::detail::cpu
