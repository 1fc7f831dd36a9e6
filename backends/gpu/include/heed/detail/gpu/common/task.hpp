#pragma once

// Which query rows a team takes.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The pairs in use of one head of a sequence. A length or offset in device memory may be out of
/// range, which the check kernels only report, so it is clamped to what the host would have
/// accepted.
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

/// One team's unit of work.
struct Task {
  Region pairs;  ///< the pairs in use; may be empty
  int rows;      ///< from `pairs.queries.begin`, counting those not in use

  // In decode, the queries of all the heads in `pairs` are stacked, and all `rows` are in use.
  int first_row = 0;           ///< the team's first row in that stack
  int first_partial = 0;       ///< the output row for that first row
  bool is_first_split = true;  ///< the one whose softmax starts from the sink, if there is one
  Range seed_keys = {};        ///< keys that seed the row max: see split_stream.hpp
};

/// The prefill task with a given index. Heads are taken in groups, so that the K and V in use at
/// one time can stay in L2. Within a group the last rows come first, since a causal mask gives them
/// the most keys.
HEED_DETAIL_FUNCTION Task task_of(const Problem& problem, int team_rows, std::int64_t index) {
  constexpr std::int64_t group = 16;  // not tuned on a GPU
  const std::int64_t per_head = tasks_per_head(problem, team_rows);
  const std::int64_t first_head = index / (group * per_head) * group;
  const std::int64_t heads = min(group, problem.query_batches() * problem.heads() - first_head);
  const std::int64_t within = index - first_head * per_head;
  const std::int64_t head = first_head + within % heads;
  RowBlock block =
      row_block(problem, team_rows, head / problem.heads(), per_head - 1 - within / heads);

  Region pairs = clamped_sequence(problem, block.batch, head % problem.heads());
  if (is_decoded(problem, pairs)) {  // decode writes the first rows; prefill only clears the rest
    block.rows =
        Range{problem.rows_of(block.batch).begin + most_decoded_queries, block.rows.end}.within(
            block.rows);
  }
  pairs.queries = {block.rows.begin, pairs.queries.within(block.rows).end};
  if (pairs.queries.empty()) pairs.keys = {};
  return {pairs, static_cast<int>(block.rows.size())};
}

/// Returns the task, with each field known to the compiler to be a 32-bit number that is equal in
/// all lanes. A field then takes one register, and a scalar register where the GPU has those.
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
