#pragma once

// How a backward pass is cut into tasks. A row of dK or dV takes its terms in a fixed order: by
// stripe of query rows from the last to the first, then by head, then by row. A task is a stripe
// of one head, or with many threads a part of one, which changes no bit. If the heads add to the
// same rows of a table's gradient, their tasks of one stripe cannot overlap, so the head comes
// first.

#include <algorithm>
#include <cstdint>

#include "cpu/src/backward/order.hpp"
#include "cpu/src/common/work_queue.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "heed/detail/core/row_blocks.hpp"

namespace heed::detail::cpu {

/// A product reads and writes the rows of dK or dV, which one panel's queries would not repay. So
/// terms are first summed over runs of this many queries, a tuning value. No task splits a run.
inline constexpr std::int64_t joined_rows = 96;

/// The part of a task's tile whose run of queries holds `pairs`.
inline Region joined_with(Region tile, const Region& pairs) {
  const std::int64_t first =
      pairs.queries.begin - (pairs.queries.begin - tile.queries.begin) % joined_rows;
  tile.queries = Range{first, first + joined_rows}.within(tile.queries);
  return tile;
}

/// With 192 rows, a task's five arrays (Q and dO, each as rows and as panels, and dQ) stay in L2.
inline std::int64_t stripe_blocks(const Plan& plan) {
  return std::min(192 / plan.block_rows, max_blocks);
}

template <class Real>
Plan backward_plan(const Problem& problem, const TileOps<Real>& ops, std::int64_t threads) {
  // Tuning values. With fewer tasks the other threads would wait long for the last one, and with
  // fewer tiles of a KV head they would wait for each other.
  const std::int64_t tasks_per_thread = std::min<std::int64_t>(threads - 1, 6);
  constexpr std::int64_t tiles_per_thread = 4;
  Plan plan;
  plan.block_rows = ops.block_rows;
  plan.tile_keys = std::clamp<std::int64_t>(problem.keys(), 1, max_tile_keys);
  plan.blocks_per_head = divide_up(problem.queries(), plan.block_rows);
  plan.task_blocks = stripe_blocks(plan);
  const std::int64_t heads = problem.query_batches() * problem.heads();
  const bool has_few_tasks =
      heads * divide_up(plan.blocks_per_head, plan.task_blocks) < tasks_per_thread * threads;
  // A task holds a tile of dK or dV from its first run of rows to its last, but a lone run holds it
  // for only one product of five.
  const std::int64_t uncrowded =
      std::max<std::int64_t>(problem.keys() / plan.tile_keys / tiles_per_thread, 2);
  if (has_few_tasks || threads > uncrowded * problem.batches() * problem.kv_heads())
    plan.task_blocks = std::min(plan.task_blocks, joined_rows / plan.block_rows);
  plan.tasks_per_head = row_block_count(problem, stripe_blocks(plan) * plan.block_rows) *
                        divide_up(stripe_blocks(plan), plan.task_blocks);
  plan.tasks = heads * plan.tasks_per_head;
  return plan;
}

/// Maps task numbers to query rows. So that few tasks have to wait, the tasks of as many KV heads
/// as there are threads are interleaved.
class BackwardTasks {
 public:
  BackwardTasks(const Problem& problem, const Gradients& gradients, const Plan& plan, int workers)
      : problem_(problem),
        plan_(plan),
        interleaved_(gradients.shares_rows() ? 1 : workers),
        by_head_(gradients.heads_share_rows) {}

  BackwardTask operator()(std::int64_t task) const {
    const std::int64_t group_heads = problem_.heads() / problem_.kv_heads();
    const std::int64_t parts = divide_up(stripe_blocks(plan_), plan_.task_blocks);
    const auto [kv_head, turn] = interleave(task, problem_.query_batches() * problem_.kv_heads(),
                                            group_heads * plan_.tasks_per_head, interleaved_);
    const std::int64_t stripes = plan_.tasks_per_head / parts;
    const auto [head, from_last] =
        interleave(turn / parts, group_heads, stripes, by_head_ ? 1 : group_heads);
    const auto [batch, stripe] = row_block(problem_, stripe_blocks(plan_) * plan_.block_rows,
                                           kv_head / problem_.kv_heads(), stripes - 1 - from_last);
    Region region = problem_.sequence(batch, kv_head % problem_.kv_heads() * group_heads + head);
    const std::int64_t rows = plan_.task_blocks * plan_.block_rows;
    const std::int64_t first = stripe.begin + turn % parts * rows;
    region.queries = region.queries.within(Range{first, first + rows}.within(stripe));
    return {region};
  }

 private:
  const Problem& problem_;
  const Plan& plan_;
  std::int64_t interleaved_;
  bool by_head_;
};

}  // namespace heed::detail::cpu
