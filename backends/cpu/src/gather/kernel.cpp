// The kernels that gather: they cut a problem into tasks, and hand those to the threads.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/work_queue.hpp"
#include "cpu/src/gather/backward_worker.hpp"
#include "cpu/src/gather/forward_worker.hpp"
#include "cpu/src/gather/plan.hpp"
#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/cpu/gather_kernel.hpp"

namespace heed::detail::cpu {

namespace {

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
GatherPlan forward_plan(const Problem& problem, const KeyLists& lists, std::int64_t threads) {
  constexpr std::int64_t tasks_per_thread = 4;  // with fewer, threads would wait for the last
  constexpr std::int64_t rows_by_query = 256;   // a task's first tile is not prefetched
  GatherPlan plan = tiles_for<Real>(problem, lists);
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

/// Gradients are summed task by task, so tasks must not depend on the thread count. Each must take
/// its keys in rising order, which going by query does only for one query.
template <class Real>
GatherPlan backward_plan(const Problem& problem, const KeyLists& lists) {
  constexpr std::int64_t rows_by_block = 2048;
  GatherPlan plan = tiles_for<Real>(problem, lists);
  if (plan.by_block)
    plan.task_queries =
        std::clamp<std::int64_t>(problem.queries(), 1, rows_by_block / plan.task_heads);
  count_tasks(problem, plan);
  return plan;
}

}  // namespace

template <class Real>
GatherKernel<Real>::GatherKernel(const Problem& problem, const Gathering<Real>& gathering,
                                 int threads)
    : problem_(problem),
      gathering_(gathering),
      plan_(forward_plan<Real>(problem, gathering.lists, threads)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, plan_.tasks))) {}

template <class Real>
std::size_t GatherKernel<Real>::scratch_bytes() const {
  const GatherContext<Real> context(problem_, gathering_, plan_);
  Scratch<Real> measure(nullptr);
  const GatherWorker<Real> worker(context, measure);
  return measure.bytes();
}

template <class Real>
KernelChoice GatherKernel<Real>::choice() const {
  const TileOps<Real>& ops = tile_ops<Real>();
  const bool by_block = plan_.by_block && problem_.queries() > few_queries;
  return {by_block ? "gathering by block" : "gathering by query", ops.target, ops.isa, ops.lanes,
          plan_};
}

template <class Real>
void GatherKernel<Real>::work(void* memory) {
  const GatherContext<Real> context(problem_, gathering_, plan_);
  Scratch<Real> scratch(memory);
  GatherWorker<Real> worker(context, scratch);
  WorkQueue(next_task_, plan_.tasks, workers_, false)
      .for_each(gathering_.functions.between_tasks, [&](std::int64_t index, std::int64_t) {
        Region task = gather_task(problem_, plan_, index / plan_.tasks_per_head,
                                  plan_.tasks_per_head - 1 - index % plan_.tasks_per_head);
        const Range rows = task.queries;
        const Range in_use = problem_.sequence(task.batches.begin).queries;
        task.queries = in_use.within(rows);
        for (Region head = task; head.heads.begin < task.heads.end; ++head.heads.begin)
          clear_unused_rows<Real>(context, head, rows);
        // A few queries seldom name the same block.
        if (!task.queries.empty()) worker.run(task, plan_.by_block && in_use.size() > few_queries);
      });
}

template <class Real>
GatherBackwardKernel<Real>::GatherBackwardKernel(const Problem& problem, const Gradients& gradients,
                                                 const Gathering<Real>& gathering,
                                                 const DerivativeFunctions<Real>& derivative,
                                                 int threads)
    : problem_(problem),
      gradients_(gradients),
      gathering_(gathering),
      derivative_(derivative),
      plan_(backward_plan<Real>(problem, gathering.lists)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, plan_.tasks))) {}

template <class Real>
std::size_t GatherBackwardKernel<Real>::scratch_bytes() const {
  const GatherContext<Real> context(problem_, gathering_, plan_);
  Scratch<Real> measure(nullptr);
  const GatherBackwardWorker<Real> worker(context, gradients_, derivative_, measure);
  [[maybe_unused]] const AccumulationOrder order({}, gradients_, progress_, workers_, measure);
  return measure.bytes();
}

template <class Real>
void GatherBackwardKernel<Real>::share(std::int64_t* memory) {
  progress_ = memory;
  std::fill_n(memory, shared_count(), 0);
}

template <class Real>
void GatherBackwardKernel<Real>::work(void* memory) {
  const GatherContext<Real> context(problem_, gathering_, plan_);
  // Consecutive tasks are of different KV heads where there are several, so that few must wait.
  const auto task_of = [&](std::int64_t index) {
    const std::int64_t kv_heads = problem_.query_batches() * problem_.kv_heads();
    const std::int64_t per_kv_head = head_chunks(problem_, plan_) / problem_.kv_heads();
    const std::int64_t turn = index / kv_heads;
    return gather_task(problem_, plan_, index % kv_heads * per_kv_head + turn % per_kv_head,
                       plan_.tasks_per_head - 1 - turn / per_kv_head);
  };
  Scratch<Real> scratch(memory);
  GatherBackwardWorker<Real> worker(context, gradients_, derivative_, scratch);
  AccumulationOrder order(task_of, gradients_, progress_, workers_, scratch);
  for (std::int64_t index = next_task_++; index < plan_.tasks; index = next_task_++) {
    Region task = task_of(index);
    order.start(index, task);
    task.queries = problem_.sequence(task.batches.begin).queries.within(task.queries);
    if (!task.queries.empty()) worker.run(task, plan_.by_block, order);
    order.finish();
  }
}

template class GatherKernel<float>;
template class GatherKernel<double>;
template class GatherBackwardKernel<float>;
template class GatherBackwardKernel<double>;

}  // namespace heed::detail::cpu
