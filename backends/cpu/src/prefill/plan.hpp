#pragma once

// How a call of the prefill kernel is cut into tasks, and in which order they are taken.

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "cpu/src/common/work_queue.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"
#include "cpu/src/simd/tile_ops.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/core/split_k/splits.hpp"

namespace heed::detail::cpu {

/// The rows of a task that goes from given scores to scores; a tuning value.
inline constexpr std::int64_t elementwise_block_rows = max_lines<Lanes::keys> / 2;

inline bool is_elementwise(const Problem& problem) {
  return problem.scores.is_present() && problem.stop == Stop::scores;
}

/// Long tasks reuse each packed tile of K and V for many blocks; short ones balance the threads.
template <class Real>
std::int64_t tasks_per_head(const Problem& problem, const Plan& plan, std::int64_t threads) {
  constexpr std::int64_t panel_budget = 400 << 10;  // bytes of a task's Q and output, to stay in L2
  // With fewer tasks, the threads would wait long for the last one.
  constexpr std::int64_t tasks_per_thread = 8;
  // With fewer blocks, packing a tile of K and V would be a large share of a task.
  constexpr std::int64_t worthwhile_blocks = 4;
  // That still costs less than many threads that wait, so each gets this many tasks if it can.
  const std::int64_t least_per_thread = std::min<std::int64_t>(threads - 1, 4);
  const std::int64_t block_bytes = plan.block_rows *
                                   (problem.q.extent[3] + problem.v.extent[3] + 1) *
                                   std::int64_t{sizeof(Real)};
  const std::int64_t most_blocks =
      std::clamp(panel_budget / block_bytes, worthwhile_blocks, max_blocks);
  const std::int64_t heads = problem.query_batches() * problem.heads();
  const std::int64_t one_per_thread = divide_up(threads, heads);
  const std::int64_t for_balance = std::min(divide_up(tasks_per_thread * threads, heads),
                                            plan.blocks_per_head / worthwhile_blocks);
  const std::int64_t tasks = std::max({divide_up(plan.blocks_per_head, most_blocks), for_balance,
                                       divide_up(least_per_thread * threads, heads)});
  return std::min(round_up(tasks, one_per_thread), plan.blocks_per_head);
}

inline std::int64_t last_task_parts(const Plan& plan) {
  return std::min<std::int64_t>(divide_up(plan.task_blocks, 2), 4);
}

template <class Real>
Plan prefill_plan(const Problem& problem, const TileOps<Real>& ops, int threads) {
  const bool elementwise = is_elementwise(problem);
  Plan plan;
  plan.block_rows = elementwise ? elementwise_block_rows : ops.block_rows;
  plan.tile_keys = std::clamp<std::int64_t>(problem.keys(), 1,
                                            elementwise ? max_lanes<Lanes::keys> : max_tile_keys);
  if (problem.batches() == 0 || problem.heads() == 0 || problem.queries() == 0) return plan;
  plan.blocks_per_head = divide_up(problem.queries(), plan.block_rows);
  plan.tasks_per_head =
      elementwise ? plan.blocks_per_head : tasks_per_head<Real>(problem, plan, threads);
  plan.task_blocks = divide_up(plan.blocks_per_head, plan.tasks_per_head);
  if (problem.is_ragged())
    plan.tasks_per_head = row_block_count(problem, plan.task_blocks * plan.block_rows);
  plan.tasks = problem.query_batches() * problem.heads() * plan.tasks_per_head;
  // Where tasks are large, the last of each thread is cut up, so that all finish at about one time.
  if (threads > 1 && plan.tasks >= 8 * std::int64_t{threads})
    plan.tasks += threads * (last_task_parts(plan) - 1);
  return plan;
}

struct Assignment {
  Region pairs;  ///< the task's rows that are within the sequence's length
  Range rows;    ///< all the rows that the task must write
};

/// Maps task numbers to query rows. The last rows of a head come first, since masks that look back
/// give them the most keys. If one head has too few tasks for the threads, several heads advance
/// together, so that no long task is left to the end.
class PrefillTasks {
 public:
  PrefillTasks(const Problem& problem, const Plan& plan, int workers)
      : problem_(problem), plan_(plan), workers_(workers) {}

  WorkQueue queue(std::atomic<std::int64_t>& counter) const {
    const bool tasks_are_whole_heads = plan_.tasks_per_head == 1;  // and so are all alike
    return {counter, plan_.tasks, workers_, tasks_are_whole_heads, plan_.tasks - whole_tasks()};
  }

  /// The assignment is empty if the decode kernel takes the task's sequence.
  Assignment operator()(std::int64_t task) const {
    const std::int64_t parts = last_task_parts(plan_);
    const std::int64_t whole = whole_tasks();
    const std::int64_t cut = parts > 1 ? (plan_.tasks - whole) / (parts - 1) : 0;
    if (task < whole - cut) return part_of(task, 0, 1);
    const std::int64_t past = task - (whole - cut);
    return part_of(whole - cut + past / parts, parts - 1 - past % parts, parts);
  }

 private:
  /// The tasks before the last ones are cut up.
  std::int64_t whole_tasks() const {
    return problem_.query_batches() * problem_.heads() * plan_.tasks_per_head;
  }

  Assignment part_of(std::int64_t task, std::int64_t part, std::int64_t parts) const {
    constexpr std::int64_t tasks_per_worker = 4;  // in the heads that advance together
    const auto [head, turn] =
        interleave(task, problem_.query_batches() * problem_.heads(), plan_.tasks_per_head,
                   std::max<std::int64_t>(tasks_per_worker * workers_ / plan_.tasks_per_head, 1));
    const RowBlock all = rows_of(head / problem_.heads(), plan_.tasks_per_head - 1 - turn);
    const auto edge = [&](std::int64_t n) {
      const std::int64_t blocks = divide_up(all.rows.size(), plan_.block_rows) * n / parts;
      return std::min(all.rows.begin + blocks * plan_.block_rows, all.rows.end);
    };
    const Range rows{edge(part), edge(part + 1)};
    Region pairs = problem_.sequence(all.batch, head % problem_.heads());
    if (is_decoded(problem_, pairs)) return {};
    pairs.queries = pairs.queries.within(rows);
    return {pairs, rows};
  }

  RowBlock rows_of(std::int64_t query_batch, std::int64_t in_head) const {
    if (problem_.is_ragged())
      return row_block(problem_, plan_.task_blocks * plan_.block_rows, 0, in_head);
    const auto row = [&](std::int64_t edge) {
      return std::min(edge * plan_.blocks_per_head / plan_.tasks_per_head * plan_.block_rows,
                      problem_.queries());
    };
    return {query_batch, {row(in_head), row(in_head + 1)}};
  }

  const Problem& problem_;
  const Plan& plan_;
  int workers_;
};

}  // namespace heed::detail::cpu
