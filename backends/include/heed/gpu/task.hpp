#pragma once

// Which query rows a team takes.

#include <cstdint>

#include "heed/dsl/problem.hpp"
#include "heed/dsl/support/scalar.hpp"
#include "heed/gpu/config.hpp"

namespace heed::detail::gpu {

/// The pairs in use of one head. Lengths and offsets in device memory cannot be checked, so they
/// are clamped to what the host would have accepted.
HEED_DETAIL_FUNCTION Region clamped_item(const Problem& problem, std::int64_t batch,
                                         std::int64_t head) {
  constexpr std::int64_t most = highest<std::int32_t>;
  Region item = problem.item(batch, head);
  item.query_offset = clamped(item.query_offset, -most, most - (item.queries.end - 1));
  item.key_offset = clamped(item.key_offset, -most, most - (item.keys.end - 1));
  return item;
}

HEED_DETAIL_FUNCTION std::int64_t tasks_per_head(const Problem& problem, int team_rows) {
  return (problem.queries() + team_rows - 1) / team_rows;
}

HEED_DETAIL_FUNCTION std::int64_t task_count(const Problem& problem, int team_rows) {
  return problem.batches() * problem.heads() * tasks_per_head(problem, team_rows);
}

struct Task {
  Region pairs;  ///< those in use, of which there may be none
  int rows;      ///< from `pairs.queries.begin`, counting those not in use
};

/// Heads go in groups, whose K and V share the L2 cache. Within a group the last rows come first,
/// since masks that look back give them the most keys.
HEED_DETAIL_FUNCTION Task task_of(const Problem& problem, int team_rows, std::int64_t index) {
  constexpr std::int64_t group = 16;
  const std::int64_t per_head = tasks_per_head(problem, team_rows);
  const std::int64_t first_head = index / (group * per_head) * group;
  const std::int64_t heads = lesser(group, problem.batches() * problem.heads() - first_head);
  const std::int64_t within = index - first_head * per_head;
  const std::int64_t head = first_head + within % heads;
  const std::int64_t begin = (per_head - 1 - within / heads) * team_rows;
  const std::int64_t end = lesser(begin + team_rows, problem.queries());

  Region pairs = clamped_item(problem, head / problem.heads(), head % problem.heads());
  pairs.queries = {begin, clamped(pairs.queries.end, begin, end)};
  if (pairs.queries.empty()) pairs.keys = {};
  return {pairs, static_cast<int>(end - begin)};
}

/// The same task, known to the compiler to be of 32-bit numbers that all lanes share. Each then
/// takes one register, and a scalar one where there are such.
template <class Machine>
HEED_DETAIL_KERNEL Task uniform(Machine& machine, Task task) {
  const auto share = [&](std::int64_t x) { return machine.uniform(static_cast<std::int32_t>(x)); };
  const auto narrow = [&](Range& range) {
    range = {static_cast<std::uint32_t>(share(range.begin)),
             static_cast<std::uint32_t>(share(range.end))};
  };
  Region& pairs = task.pairs;
  narrow(pairs.batches);
  narrow(pairs.heads);
  narrow(pairs.queries);
  narrow(pairs.keys);
  pairs.query_offset = share(pairs.query_offset);
  pairs.key_offset = share(pairs.key_offset);
  pairs.heads_per_kv_head = share(pairs.heads_per_kv_head);
  task.rows = share(task.rows);
  return task;
}

}  // namespace heed::detail::gpu
