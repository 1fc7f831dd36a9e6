#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::cpu {

/// One thread's end of the work queue, which is an atomic counter of tasks.
class WorkQueue {
 public:
  /// With `in_runs`, for tasks of like cost, a thread claims several at once, and fewer toward the
  /// end. In a token-major tensor neighbouring heads are adjacent in memory, and two threads that
  /// took one each would fetch each other's cache lines.
  WorkQueue(std::atomic<std::int64_t>& counter, std::int64_t tasks, int workers, bool in_runs)
      : counter_(counter),
        tasks_(tasks),
        reserve_(reserve_per_worker * workers),
        in_runs_(in_runs) {}

  /// Calls `run(task, upcoming)` until no task is left. `upcoming` is the thread's next task,
  /// claimed early so that it can be prefetched. Near the end load balance matters more, and it is
  /// -1.
  template <class Run>
  void for_each(FunctionRef<void()> between_tasks, const Run& run) {
    for (std::int64_t task = next(); task < tasks_;) {
      const bool ahead = tasks_ - task > reserve_;
      const std::int64_t upcoming = ahead ? next() : tasks_;
      if (between_tasks) between_tasks();
      run(task, upcoming < tasks_ ? upcoming : -1);
      task = ahead ? upcoming : next();
    }
  }

 private:
  /// The last tasks, this many for each worker, are claimed singly and never early; a tuning value.
  static constexpr std::int64_t reserve_per_worker = 4;

  std::int64_t next() {
    if (mine_.empty()) {
      const std::int64_t count =
          in_runs_ ? std::max<std::int64_t>((tasks_ - counter_.load()) / reserve_, 1) : 1;
      mine_.end = counter_ += count;
      mine_.begin = mine_.end - count;
    }
    return mine_.begin++;
  }

  std::atomic<std::int64_t>& counter_;
  std::int64_t tasks_;
  std::int64_t reserve_;
  bool in_runs_;
  Range mine_;
};

}  // namespace heed::detail::cpu
