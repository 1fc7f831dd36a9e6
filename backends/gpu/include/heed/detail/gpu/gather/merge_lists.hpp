#pragma once

// Where few heads share a list, a task takes several adjacent queries, and visits each block that
// any of them names. This kernel makes the union of their sorted lists.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/gather/sort.hpp"

namespace heed::detail::gpu {

/// Runs of queries, counted from each sequence's first, and their unions. Each query has room for
/// one list, and a run's union takes that of all its queries.
struct QueryRuns {
  /// The run that `query` begins, which is empty if it begins none.
  HEED_DETAIL_FUNCTION Range from(std::int64_t query, Range in_use) const {
    if (!in_use.contains(query) || (query - in_use.begin) % length != 0) return {};
    return Range{query, query + length}.within(in_use);
  }

  /// How many queries' room lies before that of this one.
  HEED_DETAIL_FUNCTION std::int64_t place_of(const Problem& problem, std::int64_t batch,
                                             std::int64_t head, std::int64_t query) const {
    const std::int64_t owner = static_cast<std::int32_t>(head) / lists.heads_per_list;
    const std::int64_t owners = lists.indices.extent[1];
    return ((problem.is_ragged() ? 0 : batch) * owners + min(owner, owners - 1)) *
               problem.queries() +
           query;
  }

  KeyLists lists;
  int length = 1;
  std::int32_t* unions = nullptr;
};

/// A team takes one query, and ends at once unless that begins a run.
struct MergeLists {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t place = first_task + team.league_rank();
    const KeyLists& lists = runs.lists;
    const std::int64_t query = place % problem.queries();
    const std::int64_t line = place / problem.queries();
    const std::int64_t head = line % lists.indices.extent[1] * lists.heads_per_list;
    const std::int64_t batch = problem.sequence_with(line / lists.indices.extent[1], query);
    const Range run = runs.from(query, clamped_sequence(problem, batch, head).queries);
    if (run.empty()) return;
    const std::int64_t length = lists.indices.extent[3];
    std::int32_t* const all = with_repeats + place * length;
    for (std::int64_t n = team.team_rank(); n < run.size() * length; n += team.team_size())
      all[n] =
          lists.sorted_list(lists.number_of(batch, head, query + n / length)).entries[n % length];
    team_sort_distinct(team, all, run.size() * length, runs.unions + place * length);
  }

  Problem problem;
  QueryRuns runs;
  std::int32_t* with_repeats;
  std::int64_t first_task = 0;
};

template <class Space>
QueryRuns merge_lists(const Space& space, const Problem& problem, const KeyLists& lists, int length,
                      WorkspaceLease& lease) {
  if (length == 1) return {lists};
  const std::int64_t places = problem.query_batches() * lists.indices.extent[1] * problem.queries();
  const auto room = [&] {
    return lease.take<std::int32_t>(space, places * lists.indices.extent[3]);
  };
  const QueryRuns runs{lists, length, room()};
  launch_plain(space, sort_label(), MergeLists{problem, runs, room()}, places, 1);
  return runs;
}

}  // namespace heed::detail::gpu
