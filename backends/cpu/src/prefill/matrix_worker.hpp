#pragma once

#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/normaliser.hpp"
#include "cpu/src/prefill/panel_io.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"

namespace heed::detail::cpu {

/// The main loop of a pipeline that writes a whole matrix: the weights, or scores computed from
/// Q·Kᵀ.
template <class Real>
class MatrixWorker {
 public:
  static constexpr const char* name = "matrix of scores or weights";

  MatrixWorker(const Context<Real>& context, Scratch<Real>& scratch)
      : context_(context),
        operands_(context, scratch),
        tiles_(context, scratch, operands_, task_, prefetcher_),
        normaliser_(context, scratch, task_),
        reweight_(context.functions.weight, Lanes::queries, context.ops.isa, scratch),
        io_(context.ops, scratch, context.plan.tile_keys) {}

  void run(const Region& task, const Region&) {
    const Problem& problem = context_.problem;
    task_ = {task, context_.plan.block_rows};
    tiles_.load_queries();
    fill_output(context_, task, {0, problem.keys()},
                problem.stop == Stop::scores ? lowest<Real> : 0);
    if (problem.stop == Stop::scores || !normaliser_.is_softmax()) {
      for_each_panel([&](const Panel& panel) { store(panel); });
    } else {
      write_softmax();
    }
  }

 private:
  using Panel = ScorePanel<Real>;

  /// A two-pass softmax. The scores are computed twice, as the type of `out` may be too narrow to
  /// hold them between the passes.
  void write_softmax() {
    for (std::int64_t block = 0; block < task_.blocks(); ++block)
      normaliser_.start(block, usual_headroom);
    for_each_panel([&](const Panel& panel) { normaliser_.softmax_step(panel); });
    for (std::int64_t block = 0; block < task_.blocks(); ++block) normaliser_.finish(block);
    normaliser_.write_statistics();
    for_each_panel([&](const Panel& panel) {
      // The row maxima are final, so this only exponentiates. The row sums are no longer needed.
      if (!normaliser_.softmax_step(panel)) return;
      context_.ops.scale_columns(panel.scores.data, panel.pairs.keys.size(),
                                 panel.pairs.queries.size(),
                                 normaliser_.reciprocals(panel.block) + panel.lane);
      store(panel);
    });
  }

  template <class Visit>
  void for_each_panel(const Visit& visit) {
    TileIterator iterator(task_, context_.plan.tile_keys, false);
    const auto coverage = [&](Range blocks, Range keys) {
      return context_.functions.coverage(task_.region_of(blocks, keys));
    };
    while (const TileVisit tile_visit = iterator.next(coverage)) {
      tiles_.for_each_scored_panel(tile_visit, visit);
    }
  }

  void store(const Panel& panel) {
    if (reweight_) reweight_(panel.tile, panel.pairs, panel.scores, panel.scores);
    io_.store(panel.scores, query_rows(context_.problem.out, panel.pairs, panel.pairs.keys));
  }

  const Context<Real>& context_;
  Task task_;
  Prefetcher prefetcher_;
  Operands<Real> operands_;
  ScoreTiles<Real> tiles_;
  Normaliser<Real> normaliser_;
  PreparedFunction<Real> reweight_;
  PanelIo<Real> io_;
};

}  // namespace heed::detail::cpu
