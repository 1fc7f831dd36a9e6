// The kernels that gather: they hand the tasks of a problem to the threads.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "cpu/src/common/work_queue.hpp"
#include "cpu/src/gather/backward_plan.hpp"
#include "cpu/src/gather/backward_worker.hpp"
#include "cpu/src/gather/forward_worker.hpp"
#include "cpu/src/gather/kv_copies.hpp"
#include "cpu/src/gather/plan.hpp"
#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/cpu/gather_kernel.hpp"

namespace heed::detail::cpu {

template <class Real>
GatherKernel<Real>::GatherKernel(const Problem& problem, const Gathering<Real>& gathering,
                                 int threads)
    : problem_(problem),
      gathering_(gathering),
      plan_(gather_plan(problem, gathering.lists, tile_ops<Real>(), threads)),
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
          static_cast<const Plan&>(plan_)};
}

template <class Real>
void GatherKernel<Real>::work(void* memory) {
  const GatherContext<Real> context(problem_, gathering_, plan_);
  Scratch<Real> scratch(memory);
  GatherWorker<Real> worker(context, scratch);
  WorkQueue(next_task_, plan_.tasks, workers_, false)
      .for_each(gathering_.functions.between_tasks, [&](std::int64_t index, std::int64_t) {
        Region task = forward_task(problem_, plan_, index);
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
      plan_(gather_backward_plan(problem, gathering.lists, tile_ops<Real>(), threads)),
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
std::int64_t GatherBackwardKernel<Real>::shared_bytes() const {
  return plan_.tasks * std::int64_t{sizeof(TaskProgress)} +
         KvCopies<Real>(problem_, gradients_, plan_, nullptr).bytes();
}

template <class Real>
void GatherBackwardKernel<Real>::share(std::byte* memory) {
  progress_ = reinterpret_cast<TaskProgress*>(memory);
  copies_ = reinterpret_cast<Real*>(progress_ + plan_.tasks);
}

template <class Real>
bool GatherBackwardKernel<Real>::start_step() {
  next_task_.store(0);
  is_summing_ = !is_summing_ && plan_.copies > 1;
  if (is_summing_) return true;
  if (++round_ == plan_.rounds()) return false;
  std::uninitialized_default_construct_n(progress_, plan_.tasks);
  return true;
}

template <class Real>
void GatherBackwardKernel<Real>::work(void* memory) {
  const KvCopies<Real> copies(problem_, gradients_, plan_, copies_);
  if (is_summing_) {
    WorkQueue(next_task_, copies.parts(), workers_, true)
        .for_each({}, [&](std::int64_t part, std::int64_t) {
          copies.add_up(round_, part);
          copies.clear(round_ + 1, part);
        });
    return;
  }
  const GatherContext<Real> context(problem_, gathering_, plan_);
  const auto tasks = [&](std::int64_t index) {
    return gather_backward_task(problem_, plan_, round_, index);
  };
  Scratch<Real> scratch(memory);
  Gradients targets = gradients_;
  GatherBackwardWorker<Real> worker(context, targets, derivative_, scratch);
  AccumulationOrder order(tasks, gradients_, progress_, workers_, scratch);
  order.for_each(next_task_, plan_.tasks, [&](const BackwardTask& task) {
    for (const Side side : {Side::keys, Side::values})
      targets.operands[static_cast<int>(side)] = copies.of(side, task.copy);
    worker.run(task.pairs, plan_.by_block, order);
  });
}

template class GatherKernel<float>;
template class GatherKernel<double>;
template class GatherBackwardKernel<float>;
template class GatherBackwardKernel<double>;

}  // namespace heed::detail::cpu
