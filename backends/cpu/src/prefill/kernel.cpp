// The prefill kernel: hands the tasks of a problem to the threads.

#include "heed/detail/cpu/prefill_kernel.hpp"

#include <algorithm>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/attention_worker.hpp"
#include "cpu/src/prefill/elementwise_worker.hpp"
#include "cpu/src/prefill/matrix_worker.hpp"
#include "cpu/src/prefill/norms.hpp"
#include "cpu/src/prefill/plan.hpp"
#include "cpu/src/simd/tile_ops.hpp"

namespace heed::detail::cpu {
namespace {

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
      plan_(prefill_plan(problem, ops_, threads)),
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
  const PrefillTasks tasks(problem_, plan_, workers_);
  WorkQueue queue = tasks.queue(next_task_);
  with_worker(context, scratch, [&](auto&& worker) {
    queue.for_each(functions_.between_tasks, [&](std::int64_t task, std::int64_t upcoming) {
      const auto [pairs, rows] = tasks(task);
      clear_unused_rows(context, pairs, rows);
      if (pairs.queries.empty()) return;
      worker.run(pairs, upcoming >= 0 ? tasks(upcoming).pairs : Region{});
    });
  });
}

template class PrefillKernel<float>;
template class PrefillKernel<double>;

}  // namespace heed::detail::cpu
