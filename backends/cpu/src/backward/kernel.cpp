// Cuts a backward pass into tasks, and hands them to the threads.

#include <algorithm>
#include <cstdint>

#include "cpu/src/backward/order.hpp"
#include "cpu/src/backward/worker.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {
namespace {

/// The query rows of a task. Gradients are summed task by task, so this must not depend on the
/// thread count. With this many rows, a task's five arrays (Q and dO, each as rows and as panels,
/// and dQ) stay in L2.
constexpr std::int64_t task_rows = 192;

template <class Real>
Plan make_plan(const Problem& problem) {
  Plan plan;
  plan.block_rows = tile_ops<Real>().block_rows;
  plan.tile_keys = std::clamp<std::int64_t>(problem.keys(), 1, max_tile_keys);
  plan.task_blocks = std::min(task_rows / plan.block_rows, max_blocks);
  plan.tasks_per_head = row_block_count(problem, plan.task_blocks * plan.block_rows);
  plan.tasks = problem.query_batches() * problem.heads() * plan.tasks_per_head;
  return plan;
}

}  // namespace

template <class Real>
BackwardKernel<Real>::BackwardKernel(const Problem& problem, const Gradients& gradients,
                                     const FormulaFunctions<Real>& functions,
                                     const DerivativeFunctions<Real>& derivative, int threads)
    : problem_(problem),
      gradients_(gradients),
      functions_(functions),
      derivative_(derivative),
      plan_(make_plan<Real>(problem)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, plan_.tasks))) {}

template <class Real>
std::size_t BackwardKernel<Real>::scratch_bytes() const {
  const Context<Real> context{problem_, functions_, tile_ops<Real>(), plan_, nullptr};
  const BackwardTasks tasks(problem_, gradients_, plan_, workers_);
  Scratch<Real> measure(nullptr);
  const BackwardWorker<Real> worker(context, gradients_, derivative_, measure);
  [[maybe_unused]] const AccumulationOrder order(tasks, gradients_, progress_, workers_, measure);
  return measure.bytes();
}

template <class Real>
void BackwardKernel<Real>::share(std::int64_t* memory) {
  progress_ = memory;
  std::fill_n(memory, shared_count(), 0);
}

template <class Real>
void BackwardKernel<Real>::work(void* memory) {
  const Context<Real> context{problem_, functions_, tile_ops<Real>(), plan_, nullptr};
  const BackwardTasks tasks(problem_, gradients_, plan_, workers_);
  Scratch<Real> scratch(memory);
  BackwardWorker<Real> worker(context, gradients_, derivative_, scratch);
  AccumulationOrder order(tasks, gradients_, progress_, workers_, scratch);
  for (std::int64_t task = next_task_++; task < plan_.tasks; task = next_task_++) {
    Region pairs = tasks(task);
    order.start(task, pairs);
    pairs.queries = problem_.sequence(pairs.batches.begin).queries.within(pairs.queries);
    if (!pairs.queries.empty()) worker.run(pairs, order);
    order.finish();
  }
}

template class BackwardKernel<float>;
template class BackwardKernel<double>;

}  // namespace heed::detail::cpu
