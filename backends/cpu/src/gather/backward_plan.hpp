#pragma once

// How the backward pass that gathers is cut into tasks. Gradients are summed task by task, so tasks
// must not depend on the thread count.
//
// Tasks that add to the same dK and dV follow each other along the keys, which keeps only a few
// threads busy. So the tasks of a KV head are dealt in turn to several copies of dK and dV, which
// are then added up in order. A round runs the tasks of as many copies as the threads need, and the
// next one uses the same memory.

#include <algorithm>
#include <cstdint>

#include "cpu/src/backward/order.hpp"
#include "cpu/src/gather/plan.hpp"

namespace heed::detail::cpu {

/// It follows from the sequence's own lengths, so that no bit depends on the rest of the batch.
inline std::int64_t copies_for(const GatherBackwardPlan& plan, const Region& sequence) {
  constexpr std::int64_t most_copies = 16;      // of all the KV heads of a sequence
  constexpr std::int64_t pairs_per_key = 1024;  // in a copy, so that adding it up costs little
  if (plan.by_block || sequence.keys.empty()) return 1;
  // With longer lists counted as shorter, the extra copies have no more rows in use than Q.
  const std::int64_t pairs = sequence.queries.size() * sequence.heads_per_kv_head *
                             std::min({plan.listed_keys, sequence.keys.size(), pairs_per_key});
  return std::min(1 + pairs / (pairs_per_key * sequence.keys.size()),
                  divide_up(most_copies, plan.kv_heads));
}

/// Each task must take its keys in rising order, which going by query does only for one query.
template <class Real>
GatherBackwardPlan gather_backward_plan(const Problem& problem, const KeyLists& lists,
                                        const TileOps<Real>& ops, std::int64_t threads) {
  // A tuning value: more would leave many threads idle, and fewer the panels part empty.
  constexpr std::int64_t rows_by_block = 480;
  GatherBackwardPlan plan{tiles_for(problem, lists, ops), lists.indices.extent[3] * lists.block,
                          problem.kv_heads()};
  if (plan.by_block)
    plan.task_queries =
        std::clamp<std::int64_t>(problem.queries(), 1, rows_by_block / plan.task_heads);
  count_tasks(problem, plan);
  if (plan.tasks == 0) return plan;
  for (std::int64_t batch = 0; batch < problem.batches(); ++batch)
    plan.copies = std::max(plan.copies, copies_for(plan, problem.sequence(batch)));
  const std::int64_t wanted = divide_up(threads, problem.query_batches() * problem.kv_heads());
  plan.round_copies = divide_up(plan.copies, divide_up(plan.copies, wanted));
  return plan;
}

/// Consecutive tasks are of different KV heads or copies where there are several, so that few must
/// wait. A task of another round has no rows.
inline BackwardTask gather_backward_task(const Problem& problem, const GatherBackwardPlan& plan,
                                         std::int64_t round, std::int64_t index) {
  const std::int64_t kv_heads = problem.query_batches() * problem.kv_heads();
  const std::int64_t per_kv_head = head_chunks(problem, plan) / problem.kv_heads();
  const std::int64_t turn = index / kv_heads;
  Region pairs = gather_task(problem, plan, index % kv_heads * per_kv_head + turn % per_kv_head,
                             plan.tasks_per_head - 1 - turn / per_kv_head);
  const Region sequence = problem.sequence(pairs.batches.begin);
  pairs.queries = sequence.queries.within(pairs.queries);
  const std::int64_t copy = (pairs.queries.begin - sequence.queries.begin) / plan.task_queries %
                            copies_for(plan, sequence);
  if (copy / plan.round_copies != round) pairs.queries = {};
  return {pairs, copy};
}

}  // namespace heed::detail::cpu
