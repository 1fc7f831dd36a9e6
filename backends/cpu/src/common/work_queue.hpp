#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::cpu {

/// One thread's turns at the counter of tasks.
class WorkQueue {
 public:
  /// Tasks that are alike may go `in_runs`, which shrink toward the end. In a token-major tensor
  /// neighbouring heads are neighbours in memory, and two threads would fetch each other's cache
  /// lines.
  WorkQueue(std::atomic<std::int64_t>& counter, std::int64_t tasks, int workers, bool in_runs)
      : counter_(counter), tasks_(tasks), reserve_(std::int64_t{4} * workers), in_runs_(in_runs) {}

  /// Calls `run(task, upcoming)` until no task is left. To know its next task lets a thread
  /// prefetch for it. Near the end balance matters more, and `upcoming` is -1.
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
