// Cuts a problem into tasks, and hands them to the threads.

#include "heed/cpu/kernel.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "cpu/attention_worker.hpp"
#include "cpu/context.hpp"
#include "cpu/elementwise_worker.hpp"
#include "cpu/matrix_worker.hpp"
#include "cpu/norms.hpp"
#include "cpu/operand_worker.hpp"
#include "cpu/scratch.hpp"
#include "cpu/tile_ops.hpp"

namespace heed::detail::cpu {
namespace {

bool is_elementwise(const Problem& problem) {
  return problem.scores.given() && problem.stop == Stop::scores;
}

/// A long task packs each tile of K and V for many blocks; short ones keep the threads level.
template <class Real>
std::int64_t tasks_per_head(const Problem& problem, const Plan& plan, std::int64_t threads) {
  constexpr std::int64_t panel_budget = 400 << 10;  // bytes, to stay in L2
  constexpr std::int64_t tasks_per_thread = 8;
  constexpr std::int64_t worthwhile_blocks = 4;
  const std::int64_t block_bytes = plan.block_rows *
                                   (problem.q.extent[3] + problem.v.extent[3] + 1) *
                                   std::int64_t{sizeof(Real)};
  const std::int64_t most_blocks =
      std::clamp(panel_budget / block_bytes, worthwhile_blocks, max_blocks);
  const std::int64_t heads = problem.batches() * problem.heads();
  const std::int64_t one_each = divide_up(threads, heads);
  const std::int64_t level = std::min(divide_up(tasks_per_thread * threads, heads),
                                      plan.blocks_per_head / worthwhile_blocks);
  const std::int64_t tasks = std::max(divide_up(plan.blocks_per_head, most_blocks), level);
  return std::min(round_up(tasks, one_each), plan.blocks_per_head);
}

template <class Real>
Plan make_plan(const Problem& problem, const TileOps<Real>& ops, int threads) {
  if (problem.batches() == 0 || problem.heads() == 0 || problem.queries() == 0) return {};
  const bool elementwise = is_elementwise(problem);
  Plan plan;
  plan.block_rows = elementwise ? max_lines<Lanes::keys> : ops.width;
  plan.tile_keys = std::clamp<std::int64_t>(
      problem.keys(), 1, elementwise ? max_lanes<Lanes::keys> : max_lines<Lanes::queries>);
  plan.blocks_per_head = divide_up(problem.queries(), plan.block_rows);
  const bool streams = elementwise || problem.stop == Stop::operand;
  plan.tasks_per_head =
      streams ? plan.blocks_per_head : tasks_per_head<Real>(problem, plan, threads);
  plan.tasks = problem.batches() * problem.heads() * plan.tasks_per_head;
  return plan;
}

/// Within a head the last rows come first, since masks that look back give them the most keys.
Region task_region(const Problem& problem, const Plan& plan, std::int64_t task) {
  const std::int64_t head = task / plan.tasks_per_head;
  const std::int64_t part = plan.tasks_per_head - 1 - task % plan.tasks_per_head;
  const auto row = [&](std::int64_t edge) {
    return std::min(edge * plan.blocks_per_head / plan.tasks_per_head * plan.block_rows,
                    problem.queries());
  };
  Region region = problem.item(head / problem.heads(), head % problem.heads());
  region.queries = {row(part), row(part + 1)};
  return region;
}

/// Writes the rows of a task that are not in use, and returns the rest.
template <class Real>
Region clear_unused_rows(const Context<Real>& context, Region task) {
  const Problem& problem = context.problem;
  Region unused = task;
  const std::int64_t length = problem.item(task.batches.begin).queries.end;
  task.queries.end = unused.queries.begin =
      std::clamp(length, task.queries.begin, task.queries.end);
  fill_output(context, unused, {0, problem.out.extent[3]}, Real{0});
  for (std::int64_t row = unused.queries.begin; problem.lse.given() && row < unused.queries.end;
       ++row) {
    problem.lse.set_real(0, task.batches.begin, task.heads.begin, row, lowest<double>);
  }
  return task;
}

/// One thread's turns at the counter of tasks.
class Claims {
 public:
  Claims(std::atomic<std::int64_t>& counter, const Plan& plan, int workers)
      : counter_(counter), plan_(plan), reserve_(std::int64_t{4} * workers) {}

  /// Past the last task, it is `plan.tasks` or more.
  std::int64_t next() {
    if (mine_.empty()) {
      // Whole heads go in runs that shrink toward the end. In a token-major tensor neighbouring
      // heads are neighbours in memory, and two threads would fetch each other's cache lines.
      const std::int64_t left = plan_.tasks - counter_.load();
      const std::int64_t count =
          plan_.tasks_per_head == 1 ? std::max<std::int64_t>(left / reserve_, 1) : 1;
      mine_.end = counter_ += count;
      mine_.begin = mine_.end - count;
    }
    return mine_.begin++;
  }

  /// To know its next task lets a thread prefetch for it. Near the end, balance matters more.
  bool may_look_past(std::int64_t task) const { return plan_.tasks - task > reserve_; }

 private:
  std::atomic<std::int64_t>& counter_;
  const Plan& plan_;
  std::int64_t reserve_;
  Range mine_;
};

/// Builds the worker that the problem calls for in `scratch`, and passes it to `use`.
template <class Real, class Use>
void with_worker(const Context<Real>& context, Scratch<Real>& scratch, const Use& use) {
  if (context.problem.stop == Stop::output) {
    use(AttentionWorker<Real>(context, scratch));
  } else if (context.problem.stop == Stop::operand) {
    use(OperandWorker<Real>(context, scratch));
  } else if (is_elementwise(context.problem)) {
    use(ElementwiseWorker<Real>(context, scratch));
  } else {
    use(MatrixWorker<Real>(context, scratch));
  }
}

}  // namespace

template <class Real>
Kernel<Real>::Kernel(const Problem& problem, const Variant<Real>& variant, int threads)
    : problem_(problem),
      variant_(variant),
      ops_(tile_ops<Real>()),
      plan_(make_plan(problem, ops_, threads)),
      workers_(static_cast<int>(std::min<std::int64_t>(threads, plan_.tasks))) {}

template <class Real>
std::size_t Kernel<Real>::scratch_bytes() const {
  Scratch<Real> measure(nullptr);
  with_worker<Real>({problem_, variant_, ops_, plan_, shared_}, measure, [](auto&&) {});
  return measure.bytes();
}

template <class Real>
Choice Kernel<Real>::choice() const {
  Choice choice{nullptr, ops_.target, ops_.isa, ops_.lanes, plan_};
  Scratch<Real> none(nullptr);
  with_worker<Real>({problem_, variant_, ops_, plan_, shared_}, none,
                    [&]<class Worker>(const Worker&) { choice.worker = Worker::name; });
  return choice;
}

template <class Real>
std::int64_t Kernel<Real>::shared_count() const {
  return variant_.score_bounds && plan_.tasks > 0 ? Norms<Real>::shared_count(problem_, plan_) : 0;
}

template <class Real>
void Kernel<Real>::share(Real* memory) {
  shared_ = memory;
  std::fill_n(memory, shared_count(), Norms<Real>::unknown);
}

template <class Real>
void Kernel<Real>::work(void* memory) {
  const Context<Real> context{problem_, variant_, ops_, plan_, shared_};
  Scratch<Real> scratch(memory);
  Claims claims(next_task_, plan_, workers_);
  with_worker(context, scratch, [&](auto&& worker) {
    for (std::int64_t task = claims.next(); task < plan_.tasks;) {
      const bool ahead = claims.may_look_past(task);
      const std::int64_t upcoming = ahead ? claims.next() : plan_.tasks;
      const Region in_use = clear_unused_rows(context, task_region(problem_, plan_, task));
      if (!in_use.queries.empty()) {
        worker.run(in_use,
                   upcoming < plan_.tasks ? task_region(problem_, plan_, upcoming) : Region{});
      }
      task = ahead ? upcoming : claims.next();
    }
  });
}

template class Kernel<float>;
template class Kernel<double>;

}  // namespace heed::detail::cpu
