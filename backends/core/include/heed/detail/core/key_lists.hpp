#pragma once

// Prepares the lists of keys in a mask (dsl/ops/key_list.hpp): a back end sorts each into the
// workspace, so that kernels read it in the order of memory, and can search it.

#include <cstdint>
#include <string>

#include "heed/detail/core/batch.hpp"
#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/dsl/ops/key_list.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// The blocks that a list can name. The last may be short.
HEED_DETAIL_FUNCTION std::int64_t block_count(const Batch& sequences, const KeyLists& lists) {
  return divide_up(sequences.total_keys(), lists.block);
}

/// Whether a query that is in use reads a list. Any other list may hold anything.
HEED_DETAIL_FUNCTION bool is_in_use(const Batch& sequences, const KeyLists& lists,
                                    std::int64_t list) {
  const auto& extent = lists.indices.extent;
  if (!sequences.varies_by_sequence()) return true;
  const std::int64_t query = list % extent[2];
  const std::int64_t own = list / extent[2] / extent[1];
  Range batches{own, own + 1};
  if (extent[0] == 1) batches = {0, sequences.batches()};
  if (sequences.is_ragged() && extent[2] > 1) {
    const std::int64_t owner = sequences.sequence_with(0, query);
    batches = Range{owner, owner + 1}.within(batches);
  }
  for (std::int64_t batch = batches.begin; batch < batches.end; ++batch) {
    const Range queries = sequences.sequence(batch).queries;
    if (extent[2] == 1 ? !queries.empty() : queries.contains(query)) return true;
  }
  return false;
}

/// Throws Error if a list in use names a block past the keys. It reads the lists on the host.
void check_key_lists(const Batch& sequences, const Listed& lists);

/// Fills in one of `lists.sorted`, leaving out the entries that are not from 0 to `blocks - 1`.
void sort_list(const KeyLists& lists, std::int64_t list, std::int64_t blocks);

/// Gives each list of a mask its sorted form, for as long as the lease lasts. `sort(lists, blocks)`
/// fills that in.
template <class Space, class Mask, class Sort>
void attach_sorted_lists(const Space& space, const Batch& sequences, Mask& mask,
                         WorkspaceLease& lease, const Sort& sort) {
  for_each_listed(mask, [&](Listed& lists) {
    if (lists.sorted != nullptr || lists.indices.size() == 0) return;
    lists.sorted = lease.take<std::int32_t>(space, lists.indices.size());
    sort(lists, block_count(sequences, lists));
  });
}

/// The same on a host space.
template <class Space, class Mask>
void sort_lists_on_host([[maybe_unused]] const Space& space,
                        [[maybe_unused]] const Batch& sequences, [[maybe_unused]] Mask& mask,
                        [[maybe_unused]] WorkspaceLease& lease) {
  if constexpr (reads_list<Mask>) {
    static const std::string label = "heed::sort_lists";
    attach_sorted_lists(
        space, sequences, mask, lease, [&](const KeyLists& lists, std::int64_t blocks) {
          for_each_index(label, space, lists.count(),
                         [&](std::int64_t list) { sort_list(lists, list, blocks); });
        });
  }
}

}  // namespace heed::detail
