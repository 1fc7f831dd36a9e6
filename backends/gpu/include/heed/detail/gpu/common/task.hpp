#pragma once

// Which query rows a team takes.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The pairs in use of one head. A length or offset in device memory may be wrong, which checks/
/// only reports, so they are clamped to what the host would have accepted.
HEED_DETAIL_FUNCTION Region clamped_sequence(const Problem& problem, std::int64_t batch,
                                             std::int64_t head) {
  constexpr std::int64_t most = highest<std::int32_t>;
  Region sequence = problem.sequence(batch, head);
  sequence.query_offset = clamped(sequence.query_offset, -most, most - (sequence.queries.end - 1));
  sequence.key_offset = clamped(sequence.key_offset, -most, most - (sequence.keys.end - 1));
  return sequence;
}

HEED_DETAIL_FUNCTION std::int64_t tasks_per_head(const Problem& problem, int team_rows) {
  return row_block_count(problem, team_rows);
}

HEED_DETAIL_FUNCTION std::int64_t task_count(const Problem& problem, int team_rows) {
  return problem.query_batches() * problem.heads() * tasks_per_head(problem, team_rows);
}

struct Task {
  Region pairs;  ///< those in use, of which there may be none
  int rows;      ///< from `pairs.queries.begin`, counting those not in use

  // In decoding, the queries of all the heads in `pairs` are stacked, and `rows` are all in use.
  int first_row = 0;      ///< of that stack
  int first_partial = 0;  ///< the row of the output that takes its first
  bool has_sink = true;
  Range seed_keys = {};  ///< a few at the first query's position, if they lie in another split
};

/// Heads go in groups, whose K and V share the L2 cache. Within a group the last rows come first,
/// since masks that look back give them the most keys.
HEED_DETAIL_FUNCTION Task task_of(const Problem& problem, int team_rows, std::int64_t index) {
  constexpr std::int64_t group = 16;
  const std::int64_t per_head = tasks_per_head(problem, team_rows);
  const std::int64_t first_head = index / (group * per_head) * group;
  const std::int64_t heads = min(group, problem.query_batches() * problem.heads() - first_head);
  const std::int64_t within = index - first_head * per_head;
  const std::int64_t head = first_head + within % heads;
  RowBlock block =
      row_block(problem, team_rows, head / problem.heads(), per_head - 1 - within / heads);

  Region pairs = clamped_sequence(problem, block.batch, head % problem.heads());
  if (is_decoded(problem, pairs)) {  // only rows past those that decoding writes are left to clear
    block.rows =
        Range{problem.rows_of(block.batch).begin + most_decoded_queries, block.rows.end}.within(
            block.rows);
  }
  pairs.queries = {block.rows.begin, pairs.queries.within(block.rows).end};
  if (pairs.queries.empty()) pairs.keys = {};
  return {pairs, static_cast<int>(block.rows.size())};
}

/// The same task, known to the compiler to be of 32-bit numbers that all lanes share. Each then
/// takes one register, and a scalar one where there are such.
template <class Arch>
HEED_DETAIL_KERNEL Task uniform(Arch& arch, Task task) {
  const auto share = [&](std::int64_t x) { return arch.uniform(static_cast<std::int32_t>(x)); };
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
  pairs.first_key_index = share(pairs.first_key_index);
  task.rows = share(task.rows);
  return task;
}

}  // namespace heed::detail::gpu
