// The prefill kernel: cuts a problem into tasks, and hands them to the threads.

#include "heed/detail/cpu/prefill_kernel.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/common/work_queue.hpp"
#include "cpu/src/prefill/attention_worker.hpp"
#include "cpu/src/prefill/elementwise_worker.hpp"
#include "cpu/src/prefill/matrix_worker.hpp"
#include "cpu/src/prefill/norms.hpp"
#include "cpu/src/simd/tile_ops.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/core/split_k/splits.hpp"

namespace heed::detail::cpu {
namespace {

/// The rows of a task that goes from given scores to scores; a tuning value.
constexpr std::int64_t elementwise_block_rows = max_lines<Lanes::keys> / 2;

bool is_elementwise(const Problem& problem) {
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
  const std::int64_t block_bytes = plan.block_rows *
                                   (problem.q.extent[3] + problem.v.extent[3] + 1) *
                                   std::int64_t{sizeof(Real)};
  const std::int64_t most_blocks =
      std::clamp(panel_budget / block_bytes, worthwhile_blocks, max_blocks);
  const std::int64_t heads = problem.query_batches() * problem.heads();
  const std::int64_t one_per_thread = divide_up(threads, heads);
  const std::int64_t for_balance = std::min(divide_up(tasks_per_thread * threads, heads),
                                            plan.blocks_per_head / worthwhile_blocks);
  const std::int64_t tasks = std::max(divide_up(plan.blocks_per_head, most_blocks), for_balance);
  return std::min(round_up(tasks, one_per_thread), plan.blocks_per_head);
}

template <class Real>
Plan make_plan(const Problem& problem, const TileOps<Real>& ops, int threads) {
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
  return plan;
}

/// Within a head the last rows come first, since masks that look back give them the most keys.
RowBlock rows_of_task(const Problem& problem, const Plan& plan, std::int64_t task) {
  const std::int64_t in_head = plan.tasks_per_head - 1 - task % plan.tasks_per_head;
  if (problem.is_ragged())
    return row_block(problem, plan.task_blocks * plan.block_rows, 0, in_head);
  const auto row = [&](std::int64_t edge) {
    return std::min(edge * plan.blocks_per_head / plan.tasks_per_head * plan.block_rows,
                    problem.queries());
  };
  return {task / plan.tasks_per_head / problem.heads(), {row(in_head), row(in_head + 1)}};
}

struct Assignment {
  Region pairs;  ///< the task's rows that are within the sequence's length
  Range rows;    ///< all the rows that the task must write
};

/// The assignment is empty if the decode kernel takes the task's sequence.
Assignment assignment_of(const Problem& problem, const Plan& plan, std::int64_t task) {
  const auto [batch, rows] = rows_of_task(problem, plan, task);
  Region pairs = problem.sequence(batch, task / plan.tasks_per_head % problem.heads());
  if (is_decoded(problem, pairs)) return {};
  pairs.queries = pairs.queries.within(rows);
  return {pairs, rows};
}

/// Builds the worker that the problem calls for in `scratch`, and passes it to `use`.
template <class Real, class Use>
void with_worker(const Context<Real>& context, Scratch<Real>& scratch, const Use& use) {
  if (context.problem.stop == Stop::output) {
    use(AttentionWorker<Real>(context, scratch));
  } else if (is_elementwise(context.problem)) {
    use(ElementwiseWorker<Real>(context, scratch));
  } else {
    use(MatrixWorker<Real>(context, scratch));
  }
}

}  // namespace

template <class Real>
PrefillKernel<Real>::PrefillKernel(const Problem& problem, const FormulaFunctions<Real>& functions,
                                   int threads)
    : problem_(problem),
      functions_(functions),
      ops_(tile_ops<Real>()),
      plan_(make_plan(problem, ops_, threads)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, plan_.tasks))) {}

template <class Real>
std::size_t PrefillKernel<Real>::scratch_bytes() const {
  Scratch<Real> measure(nullptr);
  with_worker<Real>({problem_, functions_, ops_, plan_, shared_}, measure, [](auto&&) {});
  return measure.bytes();
}

template <class Real>
KernelChoice PrefillKernel<Real>::choice() const {
  KernelChoice choice{nullptr, ops_.target, ops_.isa, ops_.lanes, plan_};
  Scratch<Real> none(nullptr);
  with_worker<Real>({problem_, functions_, ops_, plan_, shared_}, none,
                    [&]<class Worker>(const Worker&) { choice.worker = Worker::name; });
  return choice;
}

template <class Real>
std::int64_t PrefillKernel<Real>::shared_count() const {
  return functions_.score_bounds && plan_.tasks > 0 ? Norms<Real>::shared_count(problem_, plan_)
                                                    : 0;
}

template <class Real>
void PrefillKernel<Real>::share(Real* memory) {
  shared_ = memory;
  std::fill_n(memory, shared_count(), Norms<Real>::unknown);
}

template <class Real>
void PrefillKernel<Real>::work(void* memory) {
  const Context<Real> context{problem_, functions_, ops_, plan_, shared_};
  Scratch<Real> scratch(memory);
  const bool tasks_are_whole_heads = plan_.tasks_per_head == 1;  // and so are all alike
  WorkQueue queue(next_task_, plan_.tasks, workers_, tasks_are_whole_heads);
  with_worker(context, scratch, [&](auto&& worker) {
    queue.for_each(functions_.between_tasks, [&](std::int64_t task, std::int64_t upcoming) {
      const auto [pairs, rows] = assignment_of(problem_, plan_, task);
      clear_unused_rows(context, pairs, rows);
      if (pairs.queries.empty()) return;
      worker.run(pairs, upcoming >= 0 ? assignment_of(problem_, plan_, upcoming).pairs : Region{});
    });
  });
}

template class PrefillKernel<float>;
template class PrefillKernel<double>;

}  // namespace heed::detail::cpu
