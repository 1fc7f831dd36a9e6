#pragma once

// The lists of keys, inverted for the kernel for dK and dV: for each of its blocks of keys, the
// queries that name any of them. Atomics fill these, and a sort then fixes their order.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/core/backward/transfer.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/gather/sort.hpp"

namespace heed::detail::gpu {

struct QueryLists {
  /// Turns a task's queries into slots. The task has one head, and the keys of `block`.
  template <class Mma>
  HEED_DETAIL_FUNCTION void bind(Task& task, Range queries, std::int64_t block) const {
    Region& pairs = task.pairs;
    const std::int64_t list = number_of(pairs.batches.begin, pairs.heads.begin, block);
    const std::int64_t first = pairs.first_key_index + pairs.keys.begin;
    const bool is_exact = first / keys.block == (first + pairs.keys.size() - 1) / keys.block;
    task.columns = {{entries + starts[list], lengths[list]}, 1, 0, queries, is_exact};
    pairs.queries = task.columns.slots<Mma>(queries);
  }

  HEED_DETAIL_FUNCTION std::int64_t number_of(std::int64_t batch, std::int64_t head,
                                              std::int64_t block) const {
    return (batch * keys.indices.extent[1] + head / keys.heads_per_list) * blocks + block;
  }

  KeyLists keys;
  std::int64_t block_keys = 0;
  std::int64_t blocks = 0;  ///< of a sequence
  std::int32_t* lengths = nullptr;
  std::int64_t* starts = nullptr;  ///< within `entries`. The one after the last counts them all
  std::int32_t* entries = nullptr;
};

/// A thread takes one query's list, and counts or enters the query in each block that it names.
struct EnterQueries {
  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const KeyLists& keys = lists.keys;
    const std::int64_t query = index % sequences.queries();
    const std::int64_t line = index / sequences.queries();
    const std::int64_t head = line % keys.indices.extent[1] * keys.heads_per_list;
    const std::int64_t batch = sequences.sequence_with(line / keys.indices.extent[1], query);
    const Region pairs = sequences.sequence(batch);
    if (!pairs.queries.contains(query)) return;
    const SortedList list = keys.sorted_list(keys.number_of(batch, head, query));
    std::int64_t block = 0;
    for (int n = 0; n < list.length && list.entries[n] != no_block; ++n) {
      const std::int64_t first = std::int64_t{list.entries[n]} * keys.block - pairs.first_key_index;
      const Range named = Range{first, first + keys.block}.within(pairs.keys);
      if (named.empty()) continue;
      block = max(block, (named.begin - pairs.keys.begin) / lists.block_keys);
      for (; block * lists.block_keys < named.end - pairs.keys.begin; ++block) {
        const std::int64_t of_block = lists.number_of(batch, head, block);
        const std::int32_t place = Kokkos::atomic_fetch_add(lists.lengths + of_block, 1);
        if (!only_counts)
          lists.entries[lists.starts[of_block] + place] = static_cast<std::int32_t>(query);
      }
    }
  }

  Batch sequences;
  QueryLists lists;
  bool only_counts;
};

/// Gives each list room for what was counted, and empties it.
struct PlaceQueryLists {
  KOKKOS_FUNCTION void operator()(std::int64_t list) const {
    lists.starts[list] =
        Kokkos::atomic_fetch_add(lists.starts + count, std::int64_t{lists.lengths[list]});
    lists.lengths[list] = 0;
  }

  QueryLists lists;
  std::int64_t count;
};

struct SortQueryLists {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t list = first_task + team.league_rank();
    team_sort(team, lists.entries + lists.starts[list], lists.lengths[list]);
  }

  QueryLists lists;
  std::int64_t first_task = 0;
};

template <class Space>
QueryLists invert_lists(const Space& space, const Batch& sequences, const KeyLists& keys,
                        std::int64_t block_keys, WorkspaceLease& lease) {
  QueryLists lists{keys, block_keys, divide_up(sequences.keys(), block_keys)};
  const std::int64_t count = sequences.batches() * keys.indices.extent[1] * lists.blocks;
  const std::int64_t rows =
      sequences.query_batches() * keys.indices.extent[1] * sequences.queries();
  const std::int64_t blocks_per_entry = divide_up(keys.block - 1, block_keys) + 1;
  lists.lengths = lease.take<std::int32_t>(space, count);
  lists.starts = lease.take<std::int64_t>(space, count + 1);
  lists.entries = lease.take<std::int32_t>(
      space, rows * min(lists.blocks, keys.indices.extent[3] * blocks_per_entry));
  transfer<float>(space, {}, packed_array(lists.lengths, {1, 1, 1, count}), false);
  transfer<float>(space, {}, packed_array(lists.starts + count, {1, 1, 1, 1}), false);
  for_each_index(sort_label(), space, rows, EnterQueries{sequences, lists, true});
  for_each_index(sort_label(), space, count, PlaceQueryLists{lists, count});
  for_each_index(sort_label(), space, rows, EnterQueries{sequences, lists, false});
  launch_plain(space, sort_label(), SortQueryLists{lists}, count, 1);
  return lists;
}

}  // namespace heed::detail::gpu
