#pragma once

// Makes the backward pass deterministic. Tasks that add to the same gradients do so in the order of
// their numbers, whichever threads run them. Each task walks its keys forward, and adds to a row of
// dK or dV only after all earlier tasks have passed that row.

#include <atomic>
#include <cstdint>
#include <thread>

#include "cpu/src/common/scratch.hpp"
#include "heed/detail/core/backward/gradients.hpp"

namespace heed::detail::cpu {

struct BackwardTask {
  Region pairs;           ///< with only the query rows in use
  std::int64_t copy = 0;  ///< of dK and dV, if the terms of a KV head are summed in several

  bool shares_kv_with(const BackwardTask& other) const {
    return pairs.batches == other.pairs.batches && copy == other.copy &&
           pairs.heads.begin / pairs.heads_per_kv_head ==
               other.pairs.heads.begin / pairs.heads_per_kv_head;
  }
};

/// The key that a task has reached in dK, and in dV. Its thread alone writes to this cache line.
struct TaskProgress {
  std::atomic<std::int64_t>& in(Side side) { return keys[side == Side::values ? 1 : 0]; }

  std::atomic<std::int64_t> keys[2] = {};
  char padding[cache_line - sizeof keys] = {};
};

/// Makes one thread's tasks wait for their turn. `progress` is shared by the threads.
class AccumulationOrder {
 public:
  template <class Real>
  AccumulationOrder(FunctionRef<BackwardTask(std::int64_t)> tasks, const Gradients& gradients,
                    TaskProgress* progress, int workers, Scratch<Real>& scratch)
      : tasks_(tasks),
        gradients_(gradients),
        progress_(progress),
        predecessors_(static_cast<Predecessor*>(
            scratch.take_bytes(workers * std::int64_t{sizeof(Predecessor)}))) {}

  /// Takes tasks from `counter` until none is left, and calls `run(task)` for those with rows.
  template <class Run>
  void for_each(std::atomic<std::int64_t>& counter, std::int64_t tasks, const Run& run) {
    for (task_ = counter++; task_ < tasks; task_ = counter++) {
      if (const BackwardTask mine = tasks_(task_); !mine.pairs.queries.empty()) {
        find_predecessors(mine);
        run(mine);
      }
      skip_to(finished);
    }
  }

  /// Says that the task will add to no row before `key`.
  void skip_to(std::int64_t key) const {
    for (const Side side : {Side::keys, Side::values}) publish(side, key);
  }

  /// Calls `add`, which adds to some rows of dK or dV, once the earlier tasks have passed them. If
  /// that `is_last` for these rows, the later tasks may follow at once.
  template <class Add>
  void in_turn(Side side, Range keys, bool is_last, const Add& add) const {
    // The nearest predecessor is the last to arrive, so each task is watched by one other.
    for (std::int64_t n = gradients_.of(side).is_present() ? count_ : 0; n-- > 0;) {
      std::int64_t& seen = predecessors_[n].seen[side == Side::values ? 1 : 0];
      if (seen < keys.end) seen = await(predecessors_[n].task, side, keys.end);
    }
    add();
    if (is_last) publish(side, keys.end);
  }

 private:
  static constexpr std::int64_t finished = highest<std::int64_t>;

  /// An unfinished earlier task with the same dK and dV.
  struct Predecessor {
    std::int64_t task;
    std::int64_t seen[2];  ///< its progress when that was last read
  };

  /// Tasks are claimed one at a time and in order, so each other thread holds at most one.
  void find_predecessors(const BackwardTask& mine) {
    count_ = 0;
    while (is_finished(oldest_)) ++oldest_;
    for (std::int64_t other = oldest_; other < task_; ++other) {
      if (is_finished(other)) continue;
      const BackwardTask theirs = tasks_(other);
      if (shares_table_rows(mine.pairs, theirs.pairs)) {
        await(other, Side::values, finished);
      } else if (mine.shares_kv_with(theirs)) {
        predecessors_[count_++] = {other, {}};
      }
    }
  }

  bool shares_table_rows(const Region& mine, const Region& theirs) const {
    return gradients_.shares_rows() && !theirs.queries.within(mine.queries).empty() &&
           (theirs.batches == mine.batches || gradients_.sequences_share_rows) &&
           (theirs.heads == mine.heads || gradients_.heads_share_rows);
  }

  void publish(Side side, std::int64_t key) const {
    progress_[task_].in(side).store(key, std::memory_order_release);
  }

  std::int64_t reached(std::int64_t task, Side side) const {
    return progress_[task].in(side).load(std::memory_order_acquire);
  }

  bool is_finished(std::int64_t task) const { return reached(task, Side::values) == finished; }

  /// Returns the key that the task has reached.
  std::int64_t await(std::int64_t task, Side side, std::int64_t key) const {
    while (reached(task, side) < key) std::this_thread::yield();
    return reached(task, side);
  }

  FunctionRef<BackwardTask(std::int64_t)> tasks_;
  const Gradients& gradients_;
  TaskProgress* progress_;
  Predecessor* predecessors_;
  std::int64_t count_ = 0;
  std::int64_t task_ = 0;
  std::int64_t oldest_ = 0;  ///< every task before this one is finished
};

}  // namespace heed::detail::cpu
