// Hands the tasks of a backward pass to the threads.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "cpu/src/backward/order.hpp"
#include "cpu/src/backward/plan.hpp"
#include "cpu/src/backward/worker.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

template <class Real>
BackwardKernel<Real>::BackwardKernel(const Problem& problem, const Gradients& gradients,
                                     const FormulaFunctions<Real>& functions,
                                     const DerivativeFunctions<Real>& derivative, int threads)
    : problem_(problem),
      gradients_(gradients),
      functions_(functions),
      derivative_(derivative),
      plan_(backward_plan(problem, tile_ops<Real>(), threads)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, plan_.tasks))) {}

template <class Real>
std::size_t BackwardKernel<Real>::scratch_bytes() const {
  const Context<Real> context{problem_, functions_, tile_ops<Real>(), plan_, nullptr};
  Scratch<Real> measure(nullptr);
  const BackwardWorker<Real> worker(context, gradients_, derivative_, measure);
  [[maybe_unused]] const AccumulationOrder order({}, gradients_, progress_, workers_, measure);
  return measure.bytes();
}

template <class Real>
std::int64_t BackwardKernel<Real>::shared_bytes() const {
  return plan_.tasks * std::int64_t{sizeof(TaskProgress)};
}

template <class Real>
void BackwardKernel<Real>::share(std::byte* memory) {
  progress_ = reinterpret_cast<TaskProgress*>(memory);
  std::uninitialized_default_construct_n(progress_, plan_.tasks);
}

template <class Real>
void BackwardKernel<Real>::work(void* memory) {
  const Context<Real> context{problem_, functions_, tile_ops<Real>(), plan_, nullptr};
  const BackwardTasks tasks(problem_, gradients_, plan_, workers_);
  Scratch<Real> scratch(memory);
  BackwardWorker<Real> worker(context, gradients_, derivative_, scratch);
  AccumulationOrder order(tasks, gradients_, progress_, workers_, scratch);
  order.for_each(next_task_, plan_.tasks,
                 [&](const BackwardTask& task) { worker.run(task.pairs, order); });
}

template class BackwardKernel<float>;
template class BackwardKernel<double>;

}  // namespace heed::detail::cpu
