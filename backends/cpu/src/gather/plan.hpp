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
GatherPlan tiles_for(const Problem& problem, const KeyLists& lists) {
  // Tuning values. A shorter block would not repay the transposes of the rows that name it, and
  // with more heads one query fills a panel. A tile of gathered rows stays in L1.
  constexpr std::int64_t long_block = 32;
  constexpr std::int64_t few_heads = 8;
  constexpr std::int64_t gathered_keys = 48;
  GatherPlan plan;
  plan.block_rows = tile_ops<Real>().block_rows;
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
