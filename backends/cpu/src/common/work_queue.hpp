#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::cpu {

/// A task's place in one of several lines of tasks, such as those of a head.
struct Turn {
  std::int64_t line;
  std::int64_t turn;
};

/// Numbers the tasks of `lines` lines of `turns` each, so that `width` lines at a time advance
/// together. The last lines take the remainder with them, which would be too few on its own.
inline Turn interleave(std::int64_t task, std::int64_t lines, std::int64_t turns,
                       std::int64_t width) {
  const std::int64_t last = std::max<std::int64_t>(lines / width - 1, 0) * width;
  const std::int64_t first = std::min(task / (width * turns) * width, last);
  const std::int64_t count = first == last ? lines - last : width;
  return {first + (task - first * turns) % count, (task - first * turns) / count};
}

/// One thread's end of the work queue, which is an atomic counter of tasks.
class WorkQueue {
 public:
  /// With `in_runs`, for tasks of like cost, a thread claims several at once, and fewer toward the
  /// end. In a token-major tensor neighbouring heads are adjacent in memory, and two threads that
  /// took one each would fetch each other's cache lines. `extra` of the tasks come from cutting up
  /// the last.
  WorkQueue(std::atomic<std::int64_t>& counter, std::int64_t tasks, int workers, bool in_runs,
            std::int64_t extra = 0)
      : counter_(counter),
        tasks_(tasks),
        whole_tasks_(tasks - extra),
        reserve_(reserve_per_worker * workers),
        in_runs_(in_runs) {}

  struct Claim {
    std::int64_t task;  ///< -1 if none is left
    /// The thread's next task, claimed early so that it can be prefetched. Near the end load
    /// balance matters more, and it is -1.
    std::int64_t upcoming;
  };

  Claim take() {
    const std::int64_t task = upcoming_ >= 0 ? upcoming_ : next();
    upcoming_ = task >= 0 && whole_tasks_ - task > reserve_ ? next() : -1;
    return {task, upcoming_};
  }

  /// Calls `run(task, upcoming)` until no task is left.
  template <class Run>
  void for_each(FunctionRef<void()> between_tasks, const Run& run) {
    for (Claim claim = take(); claim.task >= 0; claim = take()) {
      if (between_tasks) between_tasks();
      run(claim.task, claim.upcoming);
    }
  }

 private:
  /// The last tasks, this many for each worker, are claimed singly and never early; a tuning value.
  static constexpr std::int64_t reserve_per_worker = 4;

  std::int64_t next() {
    if (mine_.empty()) {
      const std::int64_t count =
          in_runs_ ? std::max<std::int64_t>((whole_tasks_ - counter_.load()) / reserve_, 1) : 1;
      mine_.end = counter_ += count;
      mine_.begin = mine_.end - count;
    }
    return mine_.begin < tasks_ ? mine_.begin++ : -1;
  }

  std::atomic<std::int64_t>& counter_;
  std::int64_t tasks_;
  std::int64_t whole_tasks_;
  std::int64_t reserve_;
  bool in_runs_;
  Range mine_;
  std::int64_t upcoming_ = -1;
};

}  // namespace heed::detail::cpu
