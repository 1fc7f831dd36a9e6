#pragma once

// Takes each kernel's tasks from its own plan, weighs them, and runs them in the simulation.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/src/backward/plan.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/gather/backward_plan.hpp"
#include "cpu/src/gather/schedule.hpp"
#include "cpu/src/prefill/plan.hpp"
#include "heed/detail/cpu/decode_kernel.hpp"
#include "simulation.hpp"
#include "workload.hpp"

namespace schedule {

class Passes {
 public:
  Passes(const Workload& workload, const TileOps<float>& ops)
      : workload_(workload), problem_(workload.problem()), ops_(ops) {
    if (workload.listed > 0) sorted_ = workload.lists();
    const Shape& shape = workload.shape;
    lists_ = {packed_array(sorted_.data(), {1, shape.kv_heads, shape.queries, workload.listed}),
              workload.block, static_cast<std::int32_t>(shape.heads / shape.kv_heads),
              sorted_.data()};
  }

  bool decodes() const { return is_decoded(problem_, problem_.sequence(0)); }

  Outcome forward(int threads) const {
    if (workload_.listed > 0) return gather(threads);
    return decodes() ? decode(threads) : prefill(threads);
  }

  Outcome backward(int threads) const {
    if (workload_.listed > 0) return gather_backward(threads);
    const Plan plan = backward_plan(problem_, ops_, threads);
    const BackwardTasks tasks(problem_, {}, plan, workers_for(plan, threads));
    std::vector<OrderedTask> all;
    all.reserve(static_cast<std::size_t>(plan.tasks));
    for (std::int64_t n = 0; n < plan.tasks; ++n)
      all.push_back({sums_of(tasks(n)), tiles_of(tasks(n).pairs, plan, joined_rows)});
    return run_ordered(all, problem_.keys(), threads);
  }

 private:
  /// Clearing a row of a copy of dK and dV and adding it up is taken to cost this many pairs.
  static constexpr double pairs_per_copied_key = 10;

  static int workers_for(const Plan& plan, int threads) {
    return static_cast<int>(std::min<std::int64_t>(threads, plan.tasks));
  }

  static double pairs_in(const std::vector<Tile>& tiles) {
    double pairs = 0;
    for (const Tile& tile : tiles) pairs += tile.pairs;
    return pairs;
  }

  /// `cost_of(task)` weighs a task, and `queue` is one thread's end of the queue.
  static Outcome run_all(const Plan& plan, int threads, const WorkQueue& queue,
                         const auto& cost_of) {
    std::vector<double> costs;
    costs.reserve(static_cast<std::size_t>(plan.tasks));
    for (std::int64_t n = 0; n < plan.tasks; ++n) costs.push_back(cost_of(n));
    return run_queue(costs,
                     std::vector(static_cast<std::size_t>(workers_for(plan, threads)), queue));
  }

  Outcome prefill(int threads) const {
    const Plan plan = prefill_plan(problem_, ops_, threads);
    const PrefillTasks tasks(problem_, plan, workers_for(plan, threads));
    std::atomic<std::int64_t> counter = 0;
    return run_all(plan, threads, tasks.queue(counter), [&](std::int64_t n) {
      return pairs_in(tiles_of(tasks(n).pairs, plan, plan.block_rows));
    });
  }

  /// One thread then combines the partials of a group, at half a pair each.
  Outcome decode(int threads) const {
    const auto coverage = [](const Region&) { return Coverage::full; };
    FormulaFunctions<float> functions;
    functions.coverage = coverage;
    DecodeKernel<float> kernel(problem_, functions, threads);
    std::vector<std::byte> shared(static_cast<std::size_t>(kernel.shared_bytes()));
    kernel.share(shared.data());
    const Plan plan = kernel.choice().plan;
    std::vector<DecodeItem> items(max_stacked_rows);
    std::atomic<std::int64_t> counter = 0;
    double combining = 0;
    Outcome outcome =
        run_all(plan, threads, {counter, plan.tasks, kernel.workers(), true}, [&](std::int64_t n) {
          const DecodeTask task = task_of(kernel.stack_of(n), n, items.data());
          combining =
              std::max(combining, static_cast<double>(task.rows() * task.items[0].splits) / 2);
          return static_cast<double>(task.rows() * task.pairs.keys.size());
        });
    outcome.append({.chain = combining, .time = combining});
    return outcome;
  }

  Outcome gather(int threads) const {
    const GatherPlan plan = gather_plan(problem_, lists_, ops_, threads);
    std::atomic<std::int64_t> counter = 0;
    return run_all(plan, threads, {counter, plan.tasks, workers_for(plan, threads), false},
                   [&](std::int64_t n) {
                     return pairs_in(gathered_tiles(forward_task(problem_, plan, n), plan));
                   });
  }

  Outcome gather_backward(int threads) const {
    const GatherBackwardPlan plan = gather_backward_plan(problem_, lists_, ops_, threads);
    Outcome outcome;
    for (std::int64_t round = 0; round < plan.rounds(); ++round) {
      std::vector<OrderedTask> all;
      for (std::int64_t n = 0; n < plan.tasks; ++n) {
        const BackwardTask task = gather_backward_task(problem_, plan, round, n);
        if (!task.pairs.empty()) all.push_back({sums_of(task), gathered_tiles(task.pairs, plan)});
      }
      outcome.append(run_ordered(all, problem_.keys(), threads));
    }
    const std::int64_t copied_keys =
        (plan.copies - 1) * problem_.batches() * problem_.kv_heads() * problem_.keys();
    outcome.time += pairs_per_copied_key * static_cast<double>(copied_keys) / threads;
    return outcome;
  }

  std::size_t sums_of(const BackwardTask& task) const {
    const Region& pairs = task.pairs;
    return static_cast<std::size_t>((task.copy * problem_.batches() + pairs.batches.begin) *
                                        problem_.kv_heads() +
                                    pairs.heads.begin / pairs.heads_per_kv_head);
  }

  /// A panel costs whole vectors of rows, with the keys that any of its rows keeps.
  double panel_pairs(std::int64_t rows, std::int64_t keys) const {
    return static_cast<double>(round_up(rows, ops_.lanes) * keys);
  }

  /// The panels of each run of `run_rows` count as one.
  std::vector<Tile> tiles_of(const Region& pairs, const Plan& plan, std::int64_t run_rows) const {
    const Task task{pairs, plan.block_rows};
    std::vector<Tile> tiles;
    for (std::int64_t key = 0; key < problem_.keys(); key += plan.tile_keys) {
      Tile tile{Range{key, key + plan.tile_keys}.within(pairs.keys)};
      for (std::int64_t block = 0; block < task.blocks(); ++block) {
        const Region panel = task.region_of({block, block + 1}, tile.keys);
        const double cost = panel_pairs(panel.queries.size(), workload_.kept_keys(panel).size());
        if (block * plan.block_rows % run_rows == 0) tile.last_pairs = 0;
        tile.last_pairs += cost;
        tile.pairs += cost;
        if (tile.pairs == tile.last_pairs) tile.first_pairs = tile.pairs;
      }
      if (tile.pairs > 0) tiles.push_back(tile);
    }
    return tiles;
  }

  std::vector<Tile> gathered_tiles(const Region& task, const GatherPlan& plan) const {
    const auto coverage = [](const Region&, heed::Interval<bool> listed) {
      return coverage_from(listed);
    };
    FormulaFunctions<float> functions;
    const Gathering<float> gathering{functions, lists_, coverage};
    const GatherContext<float> context(problem_, gathering, plan);
    Scratch<float> measure(nullptr);
    [[maybe_unused]] const GatherSchedule<float> measured(context, measure);
    std::vector<std::byte> memory(measure.bytes());
    Scratch<float> scratch(memory.data());
    GatherSchedule<float> order(context, scratch);

    std::vector<Tile> tiles;
    const auto visit = [&](const GatherVisit& next) {
      const std::int64_t query = task.queries.begin + next.rows.back() / task.heads.size();
      const std::int64_t keys =
          std::ranges::lower_bound(next.keys, workload_.band(query).end) - next.keys.begin();
      const std::int64_t rows = std::ssize(next.rows);
      const double panel = panel_pairs(std::min(rows, plan.block_rows), keys);
      if (next.has_new_keys) tiles.push_back({{next.keys.front(), next.keys.back() + 1}, 0, panel});
      tiles.back().pairs += panel_pairs(rows, keys);
      tiles.back().last_pairs = next.rows.back() + 1 == row_count(task) ? panel : 0;
    };
    if (plan.by_block) {
      order.by_block(task, visit);
    } else {
      order.by_query(task, visit);
    }
    std::erase_if(tiles, [](const Tile& tile) { return tile.pairs == 0; });
    return tiles;
  }

  const Workload& workload_;
  Problem problem_;
  const TileOps<float>& ops_;
  std::vector<std::int32_t> sorted_;
  KeyLists lists_{};
};

}  // namespace schedule
