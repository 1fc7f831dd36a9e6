#pragma once

// Threads that take tasks as the kernels' workers do, in a time that counts pairs.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

#include "cpu/src/common/work_queue.hpp"

namespace schedule {

using namespace heed::detail;
using namespace heed::detail::cpu;

/// What a task does with one tile of keys.
struct Tile {
  Range keys;
  double pairs = 0;
  double first_pairs = 0;  ///< of its first panel
  double last_pairs = 0;   ///< of its last panel, if that lets later tasks follow at once
};

struct Outcome {
  std::int64_t tasks = 0;  ///< that have work
  double work = 0;
  double chain = 0;  ///< the time with a thread for each task
  double time = 0;

  void append(const Outcome& next) {
    tasks += next.tasks;
    work += next.work;
    chain += next.chain;
    time += next.time;
  }
};

/// Independent tasks, which each thread takes from its own end of one queue.
inline Outcome run_queue(const std::vector<double>& costs, std::vector<WorkQueue> queues) {
  using Thread = std::pair<double, std::size_t>;  // when it is free, and its number
  std::priority_queue<Thread, std::vector<Thread>, std::greater<>> threads;
  for (std::size_t n = 0; n < queues.size(); ++n) threads.emplace(0, n);
  Outcome outcome;
  while (!threads.empty()) {
    const auto [now, thread] = threads.top();
    threads.pop();
    outcome.time = now;
    const std::int64_t task = queues[thread].take().task;
    if (task < 0) continue;
    const double cost = costs[static_cast<std::size_t>(task)];
    outcome.tasks += cost > 0 ? 1 : 0;
    outcome.work += cost;
    outcome.chain = std::max(outcome.chain, cost);
    threads.emplace(now + cost, thread);
  }
  return outcome;
}

/// When the tasks so far will have passed each row of one gradient. It is a Fenwick tree of maxima.
class Passage {
 public:
  explicit Passage(std::int64_t keys) : times_(static_cast<std::size_t>(keys) + 1) {}

  /// A task stays at `key` until `time`.
  void hold(std::int64_t key, double time) {
    for (auto n = static_cast<std::size_t>(key) + 1; n < times_.size(); n += n & -n)
      times_[n] = std::max(times_[n], time);
  }

  double when_past(Range keys) const {
    double time = 0;
    for (auto n = static_cast<std::size_t>(keys.end); n > 0; n -= n & -n)
      time = std::max(time, times_[n]);
    return time;
  }

 private:
  std::vector<double> times_;
};

/// One KV head's dK and dV, to which tasks add under the rules of AccumulationOrder.
class OrderedSums {
 public:
  explicit OrderedSums(std::int64_t keys) : sides_(2, Passage(keys)) {}

  /// Runs the next task from `now`, and returns when it ends. A panel is five products of equal
  /// cost, of which the second is taken to add to dV and the fourth to dK.
  double run(const std::vector<Tile>& tiles, double now) {
    std::int64_t reached[2] = {};
    const auto publish = [&](std::size_t side, std::int64_t key, double time) {
      sides_[side].hold(std::exchange(reached[side], key), time);
    };
    for (const Tile& tile : tiles) {
      for (const std::size_t side : {d_values, d_keys}) publish(side, tile.keys.begin, now);
      const double product = tile.first_pairs / 5;
      const double at_d_values = std::max(now + product, sides_[d_values].when_past(tile.keys));
      const double at_d_keys =
          std::max(at_d_values + 2 * product, sides_[d_keys].when_past(tile.keys));
      now = at_d_keys - 3 * product + tile.pairs;
      if (tile.last_pairs == 0) continue;
      // In a lone panel, the wait for dK comes after dV is let go.
      publish(d_values, tile.keys.end,
              tile.pairs == tile.first_pairs ? at_d_values + product : now - 0.6 * tile.last_pairs);
      publish(d_keys, tile.keys.end, now - 0.2 * tile.last_pairs);
    }
    for (const std::size_t side : {d_values, d_keys}) sides_[side].hold(reached[side], now);
    return now;
  }

 private:
  static constexpr std::size_t d_values = 0;
  static constexpr std::size_t d_keys = 1;

  std::vector<Passage> sides_;
};

struct OrderedTask {
  std::size_t sums;  ///< which dK and dV it adds to
  std::vector<Tile> tiles;
};

/// Tasks of a backward pass, which the threads take one at a time and in order.
inline Outcome run_ordered(const std::vector<OrderedTask>& tasks, std::int64_t keys, int threads) {
  Outcome outcome;
  std::size_t sum_count = 0;
  for (const OrderedTask& task : tasks) {
    sum_count = std::max(sum_count, task.sums + 1);
    outcome.tasks += task.tiles.empty() ? 0 : 1;
    for (const Tile& tile : task.tiles) outcome.work += tile.pairs;
  }
  const auto time_with = [&](std::size_t thread_count) {
    std::vector<OrderedSums> sums(sum_count, OrderedSums(keys));
    std::priority_queue free_at{std::greater<>(), std::vector<double>(thread_count)};
    double last = 0;
    for (const OrderedTask& task : tasks) {
      const double end = sums[task.sums].run(task.tiles, free_at.top());
      free_at.pop();
      free_at.push(end);
      last = std::max(last, end);
    }
    return last;
  };
  outcome.chain = time_with(tasks.size());
  outcome.time = time_with(static_cast<std::size_t>(threads));
  return outcome;
}

}  // namespace schedule
