#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/retry.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/negligible_tiles.hpp"
#include "cpu/src/prefill/normaliser.hpp"
#include "cpu/src/prefill/panel_io.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "cpu/src/prefill/value_product.hpp"

namespace heed::detail::cpu {

/// The prefill kernel's main loop, `attend`, for a pipeline that ends in Values. Each thread has
/// one worker, which owns its scratch and runs one task at a time.
template <class Real>
class AttentionWorker {
 public:
  static constexpr const char* name = "fused attention";

  AttentionWorker(const Context<Real>& context, Scratch<Real>& scratch)
      : context_(context),
        operands_(context, scratch),
        tiles_(context, scratch, operands_, task_, prefetcher_),
        normaliser_(context, scratch, task_),
        negligible_(context, scratch, operands_, task_, normaliser_),
        reweight_(context.functions.weight, Lanes::queries, context.ops.isa, scratch),
        value_product_(context, scratch, operands_, prefetcher_),
        head_dim_(context.problem.v.extent[3]),
        outputs_(scratch.take(context.plan.task_blocks * round_up(head_dim_, widest_vector),
                              context.ops.pitch)),
        io_(context.ops, scratch, head_dim_) {
    for (std::int64_t block = 0; outputs_.data != nullptr && block < context.plan.task_blocks;
         ++block)
      clear_output(block);
  }

  /// `upcoming` is the thread's next task, or empty if that is not known.
  void run(const Region& task, const Region& upcoming) {
    task_ = {task, context_.plan.block_rows};
    upcoming_ = {upcoming, context_.plan.block_rows};
    tiles_.load_queries();
    negligible_.start();
    prefetch_output_and_next_queries();
    pending_.fill(0);
    std::fill_n(pending_.begin(), task_.blocks(), PanelIo<Real>::all_rows);
    for (const Retry& retry : retries) {
      for_each_pending([&](std::int64_t block) { normaliser_.start(block, retry.headroom); });
      attend(retry);
      if (&retry == retries.data()) normaliser_.write_statistics();
      for_each_pending([&](std::int64_t block) { pending(block) &= store_output(block, retry); });
      if (pending_ == Pending{}) return;
    }
  }

 private:
  using Slot = Prefetcher::Slot;

  /// For each block, a bit for each row that is still to be written.
  using Pending = std::array<std::uint64_t, max_blocks>;

  /// The FlashAttention loop: for each tile of keys, for each block of queries.
  void attend(const Retry& retry) {
    TileIterator iterator(task_, context_.plan.tile_keys, context_.functions.score_reads_key);
    const auto coverage = [&](Range blocks, Range keys) { return coverage_in(blocks, keys); };
    for (TileVisit next = iterator.next(coverage); next;) {
      const TileVisit tile_visit = std::exchange(next, iterator.next(coverage));
      prefetch_tile(next);
      const bool may_skip = negligible_ && negligible_.may_be_negligible(tile_visit);
      const auto wanted = [&](std::int64_t block, const Region& pairs) {
        return pending(block) != 0 &&
               !(may_skip && negligible_.is_negligible(block, pairs, output(block).data));
      };
      bool loaded = false;
      tiles_.for_each_panel(tile_visit, wanted, [&](const ScorePanel<Real>& panel) {
        tiles_.compute_scores(panel);   // S = Q·Kᵀ
        tiles_.modify_and_mask(panel);  // S = mask(modify(S))
        if (may_skip && negligible_.is_negligible(panel, output(panel.block).data)) return;
        if (!normaliser_.softmax_step(panel)) return;  // P = e^(S - row max), in place
        if (reweight_) reweight_(panel.tile, panel.pairs, panel.scores, panel.scores);
        if (!std::exchange(loaded, true)) value_product_.load(panel.tile, retry);
        const Real* const rescale = normaliser_.state(panel.block, panel.lane).rescale;
        Real* const out = output(panel.block).data + panel.lane;
        value_product_.accumulate(panel, rescale, retry, out);  // O = rescale * O + P·V
      });
    }
  }

  /// The mask's coverage of a tile or a run of tiles, but empty if all the weights would underflow.
  Coverage coverage_in(Range blocks, Range keys) {
    const Coverage coverage = context_.functions.coverage(task_.region_of(blocks, keys));
    if (!negligible_ || coverage == Coverage::empty) return coverage;
    const bool is_run = keys.size() > context_.plan.tile_keys;
    // For a few queries, the norms of keys that are mostly masked would cost more than they save.
    const bool norms_may_pay = !is_run || coverage == Coverage::full ||
                               context_.problem.queries() > context_.plan.tile_keys;
    if (norms_may_pay && negligible_.all_weights_underflow(blocks, keys)) return Coverage::empty;
    // Calling a run partial makes the iterator halve it, and a half may yet be skipped.
    return is_run ? Coverage::partial : coverage;
  }

  /// Queues this task's output and the next task's Q, which are fetched whenever no tile is queued.
  /// If that has finished by the last tile, they are queued again, as they may have been evicted.
  void prefetch_output_and_next_queries() {
    prefetcher_.set(Slot::output, query_rows(context_.problem.out, task_.pairs, {0, head_dim_}));
    if (upcoming_.pairs.empty()) return;
    prefetcher_.set(Slot::queries, operands_.matrix(Side::queries, upcoming_.pairs));
  }

  /// Queues the next tile, or if there is none, the first of the next task.
  void prefetch_tile(TileVisit next) {
    const Problem& problem = context_.problem;
    const Task& owner = next ? task_ : upcoming_;
    if (!next) {
      if (prefetcher_.is_idle()) prefetch_output_and_next_queries();
      if (upcoming_.pairs.empty()) return;
      next = TileIterator(upcoming_, context_.plan.tile_keys, context_.functions.score_reads_key)
                 .next([&](Range blocks, Range keys) {
                   return context_.functions.coverage(upcoming_.region_of(blocks, keys));
                 });
    }
    prefetcher_.set(Slot::keys,
                    key_rows(problem.stored(Side::keys), owner.pairs.with_keys(next.keys)));
    prefetcher_.set(Slot::values,
                    key_rows(problem.stored(Side::values), owner.pairs.with_keys(next.keys)));
  }

  /// Normalises a block and writes its pending rows. Returns a bit for each row to retry.
  std::uint64_t store_output(std::int64_t block, const Retry& retry) {
    const Matrix out = query_rows(context_.problem.out, task_.block(block), {0, head_dim_});
    normaliser_.finish(block, retry.value_factor);
    std::uint64_t non_finite = context_.ops.scale_columns(output(block).data, head_dim_, out.rows,
                                                          normaliser_.reciprocals(block));
    io_.store(output(block), out, pending(block));
    clear_output(block);  // for the next pass, while it is in L1
    for (std::int64_t lane = 0; non_finite != 0 && lane < out.rows; ++lane) {
      if (is_nan(*normaliser_.state(block, lane).row_sum))
        non_finite &= ~(1ULL << lane);  // no retry can mend a NaN score
    }
    return non_finite;
  }

  std::uint64_t& pending(std::int64_t block) { return pending_[static_cast<std::size_t>(block)]; }

  template <class Visit>
  void for_each_pending(const Visit& visit) {
    for (std::int64_t block = 0; block < task_.blocks(); ++block) {
      if (pending(block) != 0) visit(block);
    }
  }

  Rows<Real> output(std::int64_t block) const {
    return outputs_.from(block * round_up(head_dim_, widest_vector));
  }
  void clear_output(std::int64_t block) {
    std::fill(output(block).data, output(block + 1).data, Real{0});
  }

  const Context<Real>& context_;
  Task task_;
  Task upcoming_;
  Pending pending_{};
  Prefetcher prefetcher_;
  Operands<Real> operands_;
  ScoreTiles<Real> tiles_;
  Normaliser<Real> normaliser_;
  NegligibleTiles<Real> negligible_;
  PreparedFunction<Real> reweight_;  ///< the stages between the normaliser and Values
  ValueProduct<Real> value_product_;
  std::int64_t head_dim_;
  Rows<Real> outputs_;  ///< a panel for each block
  PanelIo<Real> io_;
};

}  // namespace heed::detail::cpu
