#pragma once

// Makes the backward pass deterministic. Tasks that add to the same gradients do so in the order of
// their numbers, whichever threads run them. Each task walks its keys forward, and enters a tile
// only after all earlier tasks have left that tile.

#include <algorithm>
#include <cstdint>
#include <thread>

#include "cpu/src/common/scratch.hpp"
#include "heed/detail/core/backward/gradients.hpp"
#include "heed/detail/core/row_blocks.hpp"

namespace heed::detail::cpu {

/// Maps task numbers to query rows. So that few tasks have to wait, the tasks of as many KV heads
/// as there are threads are interleaved. The order within a KV head is the same for any thread
/// count.
class BackwardTasks {
 public:
  BackwardTasks(const Problem& problem, const Gradients& gradients, const Plan& plan, int workers)
      : problem_(problem), plan_(plan), interleaved_(gradients.shares_rows() ? 1 : workers) {}

  /// The task's region, including query rows past the sequence's length.
  Region operator()(std::int64_t task) const {
    const std::int64_t group_heads = problem_.heads() / problem_.kv_heads();
    const std::int64_t turns = group_heads * plan_.tasks_per_head;
    const std::int64_t first = task / (interleaved_ * turns) * interleaved_;
    const std::int64_t interleaved =
        std::min(interleaved_, problem_.query_batches() * problem_.kv_heads() - first);
    const std::int64_t kv_head = first + (task - first * turns) % interleaved;
    const std::int64_t turn = (task - first * turns) / interleaved;
    const auto [batch, rows] =
        row_block(problem_, plan_.task_blocks * plan_.block_rows, kv_head / problem_.kv_heads(),
                  plan_.tasks_per_head - 1 - turn / group_heads);
    Region region =
        problem_.sequence(batch, kv_head % problem_.kv_heads() * group_heads + turn % group_heads);
    region.queries = rows;
    return region;
  }

 private:
  const Problem& problem_;
  const Plan& plan_;
  std::int64_t interleaved_;
};

/// Makes one thread's tasks wait for their turn. `progress` is shared by the threads, and holds the
/// key that each task has reached.
class AccumulationOrder {
 public:
  template <class Real>
  AccumulationOrder(FunctionRef<Region(std::int64_t)> tasks, const Gradients& gradients,
                    std::int64_t* progress, int workers, Scratch<Real>& scratch)
      : tasks_(tasks),
        gradients_(gradients),
        progress_(progress),
        predecessors_(static_cast<std::int64_t*>(
            scratch.take_bytes(workers * std::int64_t{sizeof *predecessors_}))) {}

  /// Finds the unfinished earlier tasks that add to the same memory. Tasks are claimed one at a
  /// time and in order, so each other thread holds at most one of them.
  void start(std::int64_t task, const Region& mine) {
    task_ = task;
    count_ = 0;
    while (reached(oldest_) == finished) ++oldest_;
    const bool adds_to_kv =
        gradients_.of(Side::keys).is_present() || gradients_.of(Side::values).is_present();
    for (std::int64_t other = oldest_; other < task; ++other) {
      if (reached(other) == finished) continue;
      const Region theirs = tasks_(other);
      const bool same_sequence = theirs.batches == mine.batches;
      if (gradients_.shares_rows() && !theirs.queries.within(mine.queries).empty() &&
          (same_sequence || gradients_.sequences_share_rows) &&
          (theirs.heads == mine.heads || gradients_.heads_share_rows)) {
        await(other, finished);
      } else if (adds_to_kv && same_sequence &&
                 theirs.heads.begin / mine.heads_per_kv_head ==
                     mine.heads.begin / mine.heads_per_kv_head) {
        predecessors_[count_++] = other;
      }
    }
  }

  /// Publishes this task's progress, and waits until its predecessors have passed `keys`.
  void enter(Range keys) const {
    __atomic_store_n(progress_ + task_, keys.begin, __ATOMIC_RELEASE);
    for (std::int64_t n = 0; n < count_; ++n) await(predecessors_[n], keys.end);
  }

  void finish() const { __atomic_store_n(progress_ + task_, finished, __ATOMIC_RELEASE); }

 private:
  static constexpr std::int64_t finished = highest<std::int64_t>;

  std::int64_t reached(std::int64_t task) const {
    return __atomic_load_n(progress_ + task, __ATOMIC_ACQUIRE);
  }

  void await(std::int64_t task, std::int64_t key) const {
    while (reached(task) < key) std::this_thread::yield();
  }

  FunctionRef<Region(std::int64_t)> tasks_;
  const Gradients& gradients_;
  std::int64_t* progress_;
  std::int64_t* predecessors_;  ///< unfinished earlier tasks with the same K and V
  std::int64_t count_ = 0;
  std::int64_t task_ = 0;
  std::int64_t oldest_ = 0;  ///< every task before this one is finished
};

}  // namespace heed::detail::cpu
