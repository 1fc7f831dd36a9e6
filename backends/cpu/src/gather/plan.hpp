#pragma once

// How a call that gathers is cut into tasks. A task's rows are numbered by query, and then by head.

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/cpu/gather_kernel.hpp"

namespace heed::detail::cpu {

static_assert(max_lanes<Lanes::gathered> == max_block_rows);

/// The most heads in a task. Their panels of Q and of the output stay in L2.
inline constexpr std::int64_t max_task_heads = 128;

template <class Real>
struct GatherContext : Context<Real> {
  GatherContext(const Problem& call, const Gathering<Real>& stages, const GatherPlan& tasks)
      : Context<Real>{call, stages.functions, tile_ops<Real>(), tasks, nullptr},
        gathering(stages),
        gather_plan(tasks) {}

  std::int64_t task_rows() const { return gather_plan.task_heads * gather_plan.task_queries; }

  const Gathering<Real>& gathering;
  const GatherPlan& gather_plan;
};

/// The plan's tiles, with tasks of one query.
template <class Real>
GatherPlan tiles_for(const Problem& problem, const KeyLists& lists, const TileOps<Real>& ops) {
  // Tuning values. A shorter block would not repay the transposes of the rows that name it, and
  // with more heads one query fills a panel. A tile of gathered rows stays in L1.
  constexpr std::int64_t long_block = 32;
  constexpr std::int64_t few_heads = 8;
  constexpr std::int64_t gathered_keys = 48;
  GatherPlan plan;
  plan.block_rows = ops.block_rows;
  if (problem.heads() > 0)
    plan.group_heads = lists.group_size(problem.heads() / problem.kv_heads());
  plan.task_heads = divide_up(plan.group_heads, divide_up(plan.group_heads, max_task_heads));
  plan.task_blocks = divide_up(plan.task_heads, plan.block_rows);
  plan.by_block = lists.block >= long_block && plan.group_heads <= few_heads;
  plan.tile_keys = plan.by_block ? std::clamp<std::int64_t>(lists.block, gathered_keys,
                                                            max_lines<Lanes::gathered>)
                                 : gathered_keys;
  return plan;
}

inline std::int64_t head_chunks(const Problem& problem, const GatherPlan& plan) {
  return problem.heads() / plan.group_heads * divide_up(plan.group_heads, plan.task_heads);
}

inline void count_tasks(const Problem& problem, GatherPlan& plan) {
  plan.tasks_per_head = problem.batches() > 0 ? row_block_count(problem, plan.task_queries) : 0;
  plan.tasks = problem.query_batches() * head_chunks(problem, plan) * plan.tasks_per_head;
}

/// The task of one block of queries, in one of all the sequences' chunks of heads. Its queries
/// include those past the sequence's length.
inline Region gather_task(const Problem& problem, const GatherPlan& plan, std::int64_t chunk,
                          std::int64_t block) {
  const std::int64_t per_group = divide_up(plan.group_heads, plan.task_heads);
  const std::int64_t own = chunk % head_chunks(problem, plan);
  const std::int64_t group = own / per_group * plan.group_heads;
  const std::int64_t head = group + own % per_group * plan.task_heads;
  const auto [batch, rows] =
      row_block(problem, plan.task_queries, chunk / head_chunks(problem, plan), block);
  Region task = problem.sequence(batch);
  task.heads = {head, std::min(head + plan.task_heads, group + plan.group_heads)};
  task.queries = rows;
  return task;
}

/// The queries for which a task's rows fill several panels for each block, on average. That grows
/// with the keys, so that a longer context does not leave the panels empty.
template <class Real>
std::int64_t queries_to_fill_panels(const Problem& problem, const KeyLists& lists,
                                    const GatherPlan& plan) {
  constexpr std::int64_t panels_per_block = 4;
  constexpr std::int64_t most_bytes = 8 << 20;  // of a task's Q and output
  const std::int64_t row_bytes =
      (problem.q.extent[3] + problem.v.extent[3] + widest_vector) * std::int64_t{sizeof(Real)};
  const std::int64_t blocks_per_entry =
      divide_up(divide_up(problem.keys() + 1, lists.block),
                std::max<std::int64_t>(lists.indices.extent[3], 1));
  return divide_up(
      std::min(panels_per_block * plan.block_rows * blocks_per_entry, most_bytes / row_bytes),
      plan.task_heads);
}

template <class Real>
GatherPlan gather_plan(const Problem& problem, const KeyLists& lists, const TileOps<Real>& ops,
                       std::int64_t threads) {
  constexpr std::int64_t tasks_per_thread = 4;  // with fewer, threads would wait for the last
  constexpr std::int64_t rows_by_query = 256;   // a task's first tile is not prefetched
  GatherPlan plan = tiles_for(problem, lists, ops);
  const std::int64_t chunks =
      std::max<std::int64_t>(problem.query_batches() * head_chunks(problem, plan), 1);
  const std::int64_t wanted = plan.by_block ? queries_to_fill_panels<Real>(problem, lists, plan)
                                            : divide_up(rows_by_query, plan.task_heads);
  plan.task_queries = std::clamp<std::int64_t>(
      divide_up(problem.queries(), divide_up(tasks_per_thread * threads, chunks)), 1, wanted);
  count_tasks(problem, plan);
  // In decode, threads that would be idle take a share of the heads.
  while (0 < plan.tasks && plan.tasks < threads && plan.task_heads > widest_vector) {
    plan.task_heads = round_up(plan.task_heads / 2, widest_vector);
    count_tasks(problem, plan);
  }
  return plan;
}

/// A task of the forward pass. The last queries of each chunk of heads come first.
inline Region forward_task(const Problem& problem, const GatherPlan& plan, std::int64_t index) {
  return gather_task(problem, plan, index / plan.tasks_per_head,
                     plan.tasks_per_head - 1 - index % plan.tasks_per_head);
}

/// One row of a task, as a region.
inline Region row_of(Region task, std::int64_t row) {
  const std::int64_t head = task.heads.begin + row % task.heads.size();
  const std::int64_t query = task.queries.begin + row / task.heads.size();
  task.heads = {head, head + 1};
  task.queries = {query, query + 1};
  return task;
}

inline std::int64_t row_count(const Region& task) {
  return task.heads.size() * task.queries.size();
}

}  // namespace heed::detail::cpu
