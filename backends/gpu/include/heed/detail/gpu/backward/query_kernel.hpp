#pragma once

// The kernel for dQ and the tables, with three products a pair. A team keeps some rows of dQ in
// registers and visits every tile that adds to them, so nothing is summed across teams.

#include <cstdint>

#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/gpu/backward/shared_rows.hpp"
#include "heed/detail/gpu/backward/tables.hpp"
#include "heed/detail/gpu/backward/tile_gradient.hpp"
#include "heed/detail/gpu/backward/tile_stream.hpp"
#include "heed/detail/gpu/common/team_vote.hpp"
#include "heed/detail/gpu/common/weight_scaling.hpp"
#include "heed/detail/gpu/gather/tasks.hpp"

namespace heed::detail::gpu {

template <class Mma, class Fused, class Derived, class Traits>
class QueryGradient {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Steps = TileGradient<Mma, Fused, Derived, Traits, false>;
  using Scores = typename Steps::Scores;
  using Stream = TileStream<Mma, Fused, Derived, Traits, false>;
  using Scaling = WeightScalingFor<Mma, false>;

 public:
  using Tables = TableTerms<Mma, Derived, false>;

  HEED_DETAIL_KERNEL QueryGradient(Arch& arch, const BackwardCall<Fused, Derived>& call,
                                   const Task& task, int copy)
      : arch_(arch),
        call_(call),
        task_(task),
        pairs_(task.pairs),
        steps_(arch, call, task),
        tables_(arch, call.derived, ScratchLayout<Mma>::bytes + arch.warp() * Tables::warp_bytes,
                copy) {}

  /// Without `wants_gradient`, only refines the rows' states, which the kernel for dK and dV reads.
  HEED_DETAIL_KERNEL void run(bool wants_gradient, bool wants_tables) {
    TeamVotes<Mma> votes(arch_);
    arch_.barrier();
    const bool refines = Steps::softmax && votes.any(has_coarse_row());
    if (!wants_gradient && !refines) return;
    steps_.load_own_rows();
    if constexpr (Steps::softmax) {
      if (refines) refine_rows();
    }
    HEED_DETAIL_ROLLED
    for (bool guarded = false; wants_gradient; guarded = true) {
      typename Steps::Sums sums = {};
      Scaling scaling(arch_);
      tables_.enable(wants_tables && !guarded);
      accumulate_tiles(guarded, scaling, sums);
      tables_.finish(steps_.scores);
      scaling.finish(sums);
      wants_gradient =
          !Traits::given_scores && votes.any(!steps_.write(Side::queries, sums)) && !guarded;
    }
  }

 private:
  /// The main loop.
  HEED_DETAIL_KERNEL void accumulate_tiles([[maybe_unused]] bool guarded,
                                           [[maybe_unused]] Scaling& scaling,
                                           [[maybe_unused]] typename Steps::Sums& sums) {
    RowState<Real> states[Mma::rows];
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows && Traits::stop != Stop::scores; ++r) states[r] = state_of_row(r);
    Stream tiles(arch_, call_, task_);
    for (bool more = tiles.next(); more; more = tiles.next()) {
      const Tile tile = tiles.tile();
      typename Steps::Kept kept = 0;
      Scores products;
      Scores d = {};
      const bool keeps = steps_.scores.multiply(tile, tiles.buffer(), products, kept);
      if (keeps) {
        Scores weights;
        steps_.recompute(
            tile, tiles.buffer(), kept, products, [&](int r, int) { return states[r]; }, weights);
        add_final_weight_terms<Fused>(steps_.scores, tile, weights, tables_);
        steps_.weight_gradient(tile, tiles.buffer(), d);
        steps_.score_gradient(
            tile, kept, products, weights, [&](int r, int) { return states[r].delta; }, tables_, d);
      }
      if constexpr (Traits::given_scores) {
        if (keeps) write_scores(tile, d);
      } else {
        if (guarded) steps_.zero_non_finite(tiles.buffer());
        if (!keeps || !call_.gradients.of(Side::queries).is_present()) continue;
        scaling.scale_weights(d);
        scaling.rescale(sums);
        Mma::accumulate(arch_, d, tiles.buffer(), sums);
      }
    }
  }

  HEED_DETAIL_KERNEL RowState<Real>& state_of_row(int r) const {
    if (is_gathering<Mma>)
      return call_.state(pairs_.batches.begin, steps_.scores.head(r), pairs_.queries.begin);
    return call_.state(pairs_, pairs_.queries.begin + steps_.scores.row(r));
  }

  HEED_DETAIL_KERNEL bool has_coarse_row() const {
    bool coarse = false;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r)
      coarse = coarse || RowState<Real>::is_coarse(state_of_row(r).row_max);
    return coarse;
  }

  /// Recomputes the row max and row sum of rows whose saved log-sum-exp is too coarse to give P.
  HEED_DETAIL_KERNEL void refine_rows() {
    const auto& scores = steps_.scores;
    RowSoftmax<Mma, false> exact(
        arch_, [&](int r) { return SoftmaxStart<Real>(call_.problem, scores.head(r)); }, 1);
    for (Stream tiles(arch_, call_, task_); tiles.next();) {
      Scores s;
      if (scores.compute(tiles.tile(), tiles.buffer(), s)) exact.softmax_step(s, [](int, Real) {});
    }
    exact.finish();
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      if (scores.row(r) >= scores.rows_in_use() || Mma::feature(arch_.lane(), 0) != 0) continue;
      state_of_row(r) = state_of_row(r).refined(exact.row_max(r), exact.sum_relative_to_max(r));
    }
    arch_.barrier();
  }

  HEED_DETAIL_KERNEL void write_scores(const Tile& tile, const Scores& d) const {
    const Array& to = call_.gradients.of(Side::queries);
    if (!to.is_present() || !Mma::writes_scores(arch_.lane())) return;
    Steps::Fragments::for_each_pair([&](int r, int i) {
      if (!steps_.scores.is_in_use(tile, r, i)) return;
      to.set_real(pairs_.batches.begin, pairs_.heads.begin,
                  pairs_.queries.begin + steps_.scores.row(r),
                  tile.first_key + Mma::key(arch_.lane(), i), d[r][i]);
    });
  }

  Arch& arch_;
  const BackwardCall<Fused, Derived>& call_;
  const Task& task_;
  const Region& pairs_;
  Steps steps_;
  Tables tables_;
};

/// A team takes one block of rows, of each head in one of SharedRows's turns.
template <class Mma, class Fused, class Derived, class Traits>
struct QueryGradientKernel : KernelOn<Mma> {
  using Pass = QueryGradient<Mma, Fused, Derived, Traits>;
  static constexpr int scratch_bytes =
      ScratchLayout<Mma>::bytes + Mma::warps * Pass::Tables::warp_bytes;

  HEED_DETAIL_KERNEL void operator()(typename Mma::arch_type& arch, std::int64_t team) const {
    // Without tables there is one round, and the compiler need keep nothing for a next.
    const int rounds = Derived::table_count > 0 ? sharing.rounds() : 1;
    HEED_DETAIL_ROLLED
    for (int round = 0; round < rounds; ++round) {
      const Problem& problem = call.problem;
      const std::int64_t blocks = row_block_count(problem, team_rows<Mma>);
      const SharedRows::Head head = sharing.head(problem, team / blocks, round);
      if (head.query_batch >= problem.query_batches()) return;
      const RowBlock block =
          row_block(problem, team_rows<Mma>, head.query_batch, blocks - 1 - team % blocks);
      Region pairs = clamped_sequence(problem, block.batch, head.head);
      pairs.queries = pairs.queries.within(block.rows);
      const int work = call.work_in(pairs);
      if (pairs.queries.empty() || work == nothing_left) continue;
      const Task task = uniform(arch, Task{pairs});
      Pass(arch, call, task, head.copy).run(wants_gradient, work == everything_left);
      arch.barrier();
    }
  }

  BackwardCall<Fused, Derived> call;
  SharedRows sharing;
  bool wants_gradient;
};

/// The same with gathered keys. A team takes one of the tasks.
template <class Mma, class Fused, class Derived, class Traits>
struct GatherQueryGradientKernel : KernelOn<Mma> {
  using Pass = QueryGradient<Mma, Fused, Derived, Traits>;
  static constexpr int scratch_bytes =
      QueryGradientKernel<Mma, Fused, Derived, Traits>::scratch_bytes;

  HEED_DETAIL_KERNEL void operator()(typename Mma::arch_type& arch, std::int64_t team) const {
    const Task task = uniform(arch, tasks.task(call.problem, team));
    if (task.is_first_split) Pass(arch, call, task, 0).run(wants_gradient, true);
  }

  BackwardCall<Fused, Derived> call;
  GatherTasks<Mma> tasks;
  bool wants_gradient;
};

}  // namespace heed::detail::gpu
