#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/normaliser.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "heed/detail/core/backward/gradients.hpp"

namespace heed::detail::cpu {

/// Computes the dot product dO·O of a row.
template <class Real>
class OutputProducts {
 public:
  OutputProducts(const TileOps<Real>& ops, Scratch<Real>& scratch)
      : ops_(ops), buffers_(scratch.take_spread(2, chunk)) {}

  /// `row` counts from the region's first query.
  Real of(const Problem& problem, const Gradients& gradients, const Region& pairs,
          std::int64_t row) const {
    const Array& out = problem.out;
    Real sum = 0;
    for (std::int64_t first = 0; first < out.extent[3]; first += chunk) {
      const Range columns{first, std::min(first + chunk, out.extent[3])};
      ops_.load(query_rows(out, pairs, columns).row(row), buffers_);
      ops_.load(query_rows(gradients.d_out, pairs, columns).row(row), buffers_.from(1));
      sum += ops_.weighted_sum(buffers_[0], buffers_[1], columns.size());
    }
    return sum;
  }

 private:
  /// Columns loaded at a time. A row of O is as long as the keys if the pipeline stops at weights.
  static constexpr std::int64_t chunk = 512;

  const TileOps<Real>& ops_;
  Rows<Real> buffers_;
};

/// What the softmax's backward pass needs for each query row of a task (see RowState): the row max
/// and factor that recompute P, and delta = dO·O. Each is an array that lies along the lanes.
template <class Real>
class RowStates {
 public:
  RowStates(const Context<Real>& context, const Gradients& gradients, Scratch<Real>& scratch,
            const Task& task)
      : context_(context),
        gradients_(gradients),
        task_(task),
        states_(scratch.take(
            state_rows,
            round_up(context.plan.task_blocks * context.plan.block_rows, widest_vector))),
        products_(context.ops, scratch),
        normaliser_(context, scratch, task) {}

  const Real* row_max(const ScorePanel<Real>& panel) const { return states_[0] + first_row(panel); }
  const Real* factors(const ScorePanel<Real>& panel) const { return states_[1] + first_row(panel); }
  const Real* deltas(const ScorePanel<Real>& panel) const { return states_[2] + first_row(panel); }

  /// Begins a task. If a saved log-sum-exp is too coarse, the softmax statistics are recomputed
  /// from the scores, which `for_each_panel(visit)` must produce.
  template <class ForEachPanel>
  void start(const ForEachPanel& for_each_panel) {
    const Problem& problem = context_.problem;
    const Region& pairs = task_.pairs;
    const std::int64_t rows = pairs.queries.size();
    std::fill(states_[0], states_[state_rows], Real{0});
    for (std::int64_t row = 0; row < rows; ++row) {
      set(row, RowState<Real>::of(problem, gradients_, pairs.batches.begin, pairs.heads.begin,
                                  pairs.queries.begin + row,
                                  products_.of(problem, gradients_, pairs, row)));
    }
    if (std::any_of(states_[0], states_[0] + rows, RowState<Real>::is_coarse)) {
      for (std::int64_t block = 0; block < task_.blocks(); ++block) normaliser_.start(block, 0);
      for_each_panel([&](const ScorePanel<Real>& panel) { normaliser_.softmax_step(panel); });
      for (std::int64_t row = 0; row < rows; ++row) {
        const SoftmaxState<Real> exact =
            normaliser_.state(row / task_.block_rows, row % task_.block_rows);
        set(row, get(row).refined(*exact.row_max, *exact.row_sum));
      }
    }
    for (std::int64_t row = 0; row < rows; ++row) {
      get(row).write_sink_term(problem, gradients_, pairs.batches.begin, pairs.heads.begin,
                               pairs.queries.begin + row);
    }
  }

 private:
  static constexpr std::int64_t state_rows = 3;

  std::int64_t first_row(const ScorePanel<Real>& panel) const {
    return panel.pairs.queries.begin - task_.pairs.queries.begin;
  }

  RowState<Real> get(std::int64_t row) const {
    return {states_[0][row], states_[1][row], states_[2][row]};
  }

  void set(std::int64_t row, const RowState<Real>& state) {
    states_[0][row] = state.row_max;
    states_[1][row] = state.factor;
    states_[2][row] = state.delta;
  }

  const Context<Real>& context_;
  const Gradients& gradients_;
  const Task& task_;
  Rows<Real> states_;
  OutputProducts<Real> products_;
  Normaliser<Real> normaliser_;
};

}  // namespace heed::detail::cpu
