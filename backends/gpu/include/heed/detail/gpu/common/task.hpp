#pragma once

// Which pairs a team takes, and where its results go.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/columns.hpp"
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

/// One team's unit of work.
struct Task {
  /// The pairs in use. If they have no queries, the task only clears rows that are not in use.
  Region pairs;
  int rows = 0;  ///< to write, from `pairs.queries.begin`

  // With split-K, a task has one split of its rows' keys.
  int first_partial = -1;      ///< the partial of the first row, or -1 if the keys are not split
  bool is_first_split = true;  ///< the one whose softmax starts from the sink, if there is one

  /// In prefill, a bound on the size of q·k times the scale, for negligible-tile skipping.
  float max_product = highest<float>;

  // In decode, the queries of all the heads of all the items in `pairs` are stacked.
  int first_row = 0;     ///< the team's first row in that stack
  Range seed_keys = {};  ///< keys that seed the row max: see decode/stream.hpp

  /// In a kernel that gathers.
  Columns columns = {};  // NOLINT(readability-redundant-member-init)
};

/// What all the forward kernels are given.
template <class Fused>
struct ForwardCall {
  Problem problem;
  Fused fused;
  /// For split-K: (0, 0, partial, feature), with the features padded to a multiple of 4. Each row
  /// is followed by its row max and row sum.
  Array partials = {};
  /// A word for each task. The fast kernels set it if the task's result is not finite.
  std::uint32_t* redo_flags = nullptr;
  /// How far a score may exceed a lazy row max, as a power of two in its weight. Weights then reach
  /// 16, well within float16. A row max that leaves the kernels may be the user's, and so is exact.
  float max_lag = problem.row_max.is_present() || problem.max_and_sum.is_present() ? 0 : 4;
};

/// Where the partials of one head of a sequence lie.
struct HeadPartials {
  Range rows;  ///< of the output, to write. Empty if there are no partials
  std::int64_t rows_in_use = 0;
  std::int64_t first = 0;   ///< the first split's partial of the first row
  std::int64_t stride = 0;  ///< from one split to the next
  int splits = 0;
};

/// The region, in a head that the optimiser cannot see, so that no address that follows from it is
/// hoisted out of a loop.
HEED_DETAIL_KERNEL Region with_opaque_head(Region pairs) {
  pairs.batches.begin = opaque(static_cast<std::uint32_t>(pairs.batches.begin));
  pairs.heads.begin = opaque(static_cast<std::uint32_t>(pairs.heads.begin));
  return pairs;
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
