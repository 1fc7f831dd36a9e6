#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cpu/src/backward/cache_gradient.hpp"
#include "cpu/src/backward/order.hpp"
#include "cpu/src/backward/rows.hpp"
#include "cpu/src/backward/tables.hpp"
#include "cpu/src/context.hpp"
#include "cpu/src/lookahead.hpp"
#include "cpu/src/operands.hpp"
#include "cpu/src/panel_io.hpp"
#include "cpu/src/prepared.hpp"
#include "cpu/src/score_tiles.hpp"
#include "cpu/src/scratch.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

/// One thread's share of a backward pass. A panel takes five products: the scores, the weights'
/// gradient, and those of V, K and Q.
template <class Real>
class BackwardWorker {
 public:
  BackwardWorker(const Context<Real>& context, const Gradients& gradients,
                 const DerivativeFunctions<Real>& derivative, Scratch<Real>& scratch)
      : context_(context),
        problem_(context.problem),
        ops_(context.ops),
        gradients_(gradients),
        has_values_(problem_.stop == Stop::output),
        depth_(problem_.q.is_present() ? problem_.q.extent[3] : 0),
        value_depth_(has_values_ ? problem_.v.extent[3] : 0),
        operands_(context, scratch),
        tiles_(context, scratch, operands_, task_, lookahead_,
               derivative.slope.tree != nullptr || !derivative.tables.empty()),
        states_(context, gradients, scratch, task_),
        tables_(context, derivative.tables, scratch),
        d_keys_(context, scratch, gradients.of(Side::keys), static_cast<Real>(problem_.scale)),
        d_values_(context, scratch, gradients.of(Side::values), 1),
        reweight_(context.functions.weight, Lanes::queries, ops_.isa, scratch),
        slope_(derivative.slope, Lanes::queries, ops_.isa, scratch),
        gain_(derivative.gain, Lanes::queries, ops_.isa, scratch),
        d_outs_(scratch.take(context.plan.task_blocks * round_up(value_depth_, widest_vector),
                             ops_.pitch)),
        d_queries_(
            scratch.take(context.plan.task_blocks * round_up(depth_, widest_vector), ops_.pitch)),
        keys_(scratch.take_spread(context.plan.tile_keys, depth_)),
        packed_values_(scratch.take_spread(context.plan.tile_keys, value_depth_)),
        gradient_(scratch.take(context.plan.tile_keys, ops_.pitch)),
        spare_(scratch.take(context.plan.tile_keys, ops_.pitch)),
        io_(ops_, scratch, std::max({depth_, value_depth_, context.plan.tile_keys})) {
    std::ranges::fill(ones_, Real{1});
  }

  void run(const Region& task, const Order& order) {
    task_ = {task, context_.plan.block_rows};
    load_rows();
    if (has_softmax(problem_)) {
      states_.start([&](const auto& visit) {
        for_each_tile([&](const Meeting& meeting, const KeyTile&) {
          tiles_.for_each_block(meeting, always, visit);
        });
      });
    }
    for_each_tile([&](const Meeting& meeting, const KeyTile& next) {
      order.enter(meeting.keys);
      look_ahead(task.with_keys(next.keys));
      tables_.start_tile();
      loaded_ = false;
      tiles_.for_each_block(meeting, always, [&](const ScorePanel<Real>& panel) { derive(panel); });
      tables_.end_tile(task.with_keys(meeting.keys));
    });
    store_queries();
  }

 private:
  static constexpr auto always = [](std::int64_t, const Region&) { return true; };

  const Array& d_source() const { return gradients_.of(Side::queries); }
  bool wants_queries() const { return d_source().is_present() && problem_.q.is_present(); }
  Rows<Real> d_out(std::int64_t block) const {
    return d_outs_.from(block * round_up(value_depth_, widest_vector));
  }
  Rows<Real> d_query(std::int64_t block) const {
    return d_queries_.from(block * round_up(depth_, widest_vector));
  }

  template <class Visit>
  void for_each_tile(const Visit& visit) {
    KeptTiles<Heading::forward> tiles(task_.pairs.keys, context_.plan.tile_keys);
    const auto coverage = [&](Range keys) {
      return context_.functions.coverage(task_.pairs.with_keys(keys));
    };
    for (KeyTile next = tiles.next(coverage); next;) {
      const Meeting meeting{std::exchange(next, tiles.next(coverage)), {0, task_.blocks()}};
      visit(meeting, next);
    }
  }

  void load_rows() {
    const Region& pairs = task_.pairs;
    tiles_.load_queries();
    d_keys_.start(pairs.queries.size(),
                  [&](Rows<Real> rows) { operands_.load(Side::queries, pairs, rows); });
    d_values_.start(pairs.queries.size(), [&](Rows<Real> rows) {
      ops_.load(query_rows(gradients_.d_out, pairs, {0, value_depth_}), rows);
    });
    for (std::int64_t block = 0; has_values_ && block < task_.blocks(); ++block) {
      io_.load(query_rows(gradients_.d_out, task_.block(block), {0, value_depth_}), 1,
               d_out(block));
    }
    if (wants_queries()) std::fill(d_query(0).data, d_query(task_.blocks()).data, Real{0});
  }

  void look_ahead(const Region& tile) {
    using Slot = Lookahead::Slot;
    if (problem_.k.is_present()) lookahead_.set(Slot::keys, operands_.matrix(Side::keys, tile));
    if (has_values_) lookahead_.set(Slot::values, operands_.matrix(Side::values, tile));
    if (d_values_) lookahead_.set(Slot::output, d_values_.matrix(tile));
    if (d_keys_) lookahead_.set(Slot::queries, d_keys_.matrix(tile));
  }

  void load_tile(const Region& tile) {
    if (has_values_) values_ = operands_.read(Side::values, tile, packed_values_);
    if (!wants_queries()) return;
    operands_.load(Side::keys, tile, keys_);
    guards_keys_ = ops_.greatest_square(keys_, tile.keys.size(), depth_) == highest<Real>;
  }

  /// From the weights back to the source's scores, and into the gradients on the way.
  void derive(const ScorePanel<Real>& panel) {
    const auto& [tile, pairs, block, lane, weights, sources, keep] = panel;
    const std::int64_t keys = pairs.keys.size();
    const std::int64_t queries = pairs.queries.size();
    const bool softmax = has_softmax(problem_);
    if (softmax && !ops_.recall_weights(weights.data, keys, queries, states_.peaks(panel),
                                        states_.factors(panel)))
      return;
    if (d_values_ || tables_.any(Flow::value)) {
      if (reweight_) reweight_(tile, pairs, weights, spare_);
      d_values_.add(panel, reweight_ ? spare_ : weights);
      tables_.add(Flow::value, panel, reweight_ ? spare_ : weights, weights);
    }
    if (!(d_source().is_present() || d_keys_ || tables_.any(Flow::score) ||
          tables_.any(Flow::weight)))
      return;

    if (!std::exchange(loaded_, true)) load_tile(tile);
    const std::int64_t skipped = pairs.keys.begin - tile.keys.begin;
    if (has_values_) {
      ops_.score(values_.from(skipped), keys, value_depth_, d_out(block).data + lane, queries,
                 gradient_.data, lookahead_);
    } else {
      io_.load(query_rows(gradients_.d_out, pairs, pairs.keys), 1, gradient_);
    }
    if (gain_) gain_(tile, pairs, gradient_, gradient_);
    tables_.add(Flow::weight, panel, gradient_, weights);
    if (reweight_)
      reweight_(tile, pairs, gradient_, gradient_);  // a factor, and so its own transpose
    if (softmax) {
      ops_.through_softmax(weights.data, keys, queries, states_.deltas(panel), gradient_.data);
    } else if (keep.data != nullptr) {
      ops_.mask(keep, keys, queries, 0, gradient_);
    }
    tables_.add(Flow::score, panel, gradient_, sources);
    if (slope_) {
      slope_(tile, pairs, sources, spare_);
      ops_.chain(spare_.data, keys, queries, gradient_.data);
    }

    d_keys_.add(panel, gradient_);
    if (wants_queries()) {
      ops_.accumulate(keys_.from(skipped), keys, depth_, gradient_.data, ones_, queries,
                      guards_keys_, d_query(block).data + lane, lookahead_);
    } else if (d_source().is_present()) {
      io_.store(gradient_, query_rows(d_source(), pairs, pairs.keys));
    }
  }

  void store_queries() {
    for (std::int64_t block = 0; wants_queries() && block < task_.blocks(); ++block) {
      const Matrix to = query_rows(d_source(), task_.block(block), {0, depth_});
      ops_.scale(d_query(block).data, depth_, to.rows, static_cast<Real>(problem_.scale));
      io_.store(d_query(block), to);
    }
  }

  alignas(cache_line) Real ones_[max_block_rows];
  const Context<Real>& context_;
  const Problem& problem_;
  const TileOps<Real>& ops_;
  const Gradients& gradients_;
  bool has_values_;
  std::int64_t depth_;
  std::int64_t value_depth_;
  Task task_;
  Lookahead lookahead_;
  Operands<Real> operands_;
  ScoreTiles<Real> tiles_;
  RowStates<Real> states_;
  TableGradients<Real> tables_;
  CacheGradient<Real> d_keys_;
  CacheGradient<Real> d_values_;
  Prepared<Real> reweight_;
  Prepared<Real> slope_;
  Prepared<Real> gain_;
  Rows<Real> d_outs_;     ///< a panel for each block
  Rows<Real> d_queries_;  ///< likewise
  Rows<Real> keys_;
  Rows<Real> packed_values_;
  Rows<Real> values_{};
  Rows<Real> gradient_;  ///< of the weights, and then of the scores
  Rows<Real> spare_;
  PanelIo<Real> io_;
  bool loaded_ = false;
  bool guards_keys_ = false;
};

}  // namespace heed::detail::cpu
