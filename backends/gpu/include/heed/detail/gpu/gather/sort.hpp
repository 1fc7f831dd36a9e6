#pragma once

// Checks and sorts the lists of keys on the device (core/key_lists.hpp). A team takes a list.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/device_fault.hpp"
#include "heed/detail/core/key_lists.hpp"
#include "heed/detail/gpu/common/plain_launch.hpp"

namespace heed::detail::gpu {

inline const std::string& sort_label() {
  static const std::string label = "heed::sort_lists";
  return label;
}

/// A bitonic sort by a whole team. Every comparison puts the lesser number first, so a count that
/// is no power of two needs no padding. It starts and ends with a barrier.
template <class Member>
KOKKOS_FUNCTION void team_sort(const Member& team, std::int32_t* numbers, std::int64_t count) {
  team.team_barrier();
  for (std::int64_t half = 1; half < count; half *= 2) {
    for (std::int64_t step = half; step > 0; step /= 2) {
      Kokkos::parallel_for(Kokkos::TeamThreadRange(team, count), [&](std::int64_t n) {
        const std::int64_t other = n ^ (step == half ? 2 * half - 1 : step);
        if (other <= n || other >= count || numbers[n] <= numbers[other]) return;
        const std::int32_t greater = numbers[n];
        numbers[n] = numbers[other];
        numbers[other] = greater;
      });
      team.team_barrier();
    }
  }
}

/// Sorts `numbers`, and makes a SortedList of them in `to`.
template <class Member>
KOKKOS_FUNCTION void team_sort_distinct(const Member& team, std::int32_t* numbers,
                                        std::int64_t count, std::int32_t* to) {
  for (std::int64_t n = team.team_rank(); n < count; n += team.team_size()) to[n] = no_block;
  team_sort(team, numbers, count);
  Kokkos::parallel_scan(Kokkos::TeamThreadRange(team, static_cast<int>(count)),
                        [&](int place, int& distinct, bool is_final) {
                          if (place > 0 && numbers[place] == numbers[place - 1]) return;
                          if (is_final) to[distinct] = numbers[place];
                          ++distinct;
                        });
}

struct SortLists {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t list = first_task + team.league_rank();
    const std::int64_t length = lists.indices.extent[3];
    std::int32_t* const all = with_repeats + list * length;
    const Array given = lists.given(list);
    for (std::int64_t n = team.team_rank(); n < length; n += team.team_size()) {
      const std::int64_t entry = given.integer(n);
      if (entry >= blocks && is_in_use(sequences, lists, list)) report(list, entry);
      all[n] = 0 <= entry && entry < blocks ? static_cast<std::int32_t>(entry) : no_block;
    }
    team_sort_distinct(team, all, length, lists.sorted + list * length);
  }

  KOKKOS_FUNCTION void report(std::int64_t list, std::int64_t entry) const {
    const auto& extent = lists.indices.extent;
    faults->report({DeviceFault::Cause::list, culprit, list / extent[2] / extent[1], entry, 0,
                    blocks - 1, list % extent[2],
                    static_cast<std::int32_t>(list / extent[2] % extent[1])});
  }

  Batch sequences;
  KeyLists lists;
  std::int64_t blocks;
  std::int32_t* with_repeats;
  Culprit culprit;
  FaultSlot* faults;
  std::int64_t first_task = 0;
};

template <class Space, class Mask>
void sort_lists_on_device([[maybe_unused]] const Space& space,
                          [[maybe_unused]] const Batch& sequences, [[maybe_unused]] Mask& mask,
                          [[maybe_unused]] WorkspaceLease& lease) {
  if constexpr (reads_list<Mask>) {
    attach_sorted_lists(
        space, sequences, mask, lease, [&](const Listed& lists, std::int64_t blocks) {
          const SortLists kernel{sequences,
                                 static_cast<const KeyLists&>(lists),
                                 blocks,
                                 lease.take<std::int32_t>(space, lists.indices.size()),
                                 culprit_named(lists.info->stage, lists.info->name),
                                 lease.fault_slot(space)};
          launch_plain(space, sort_label(), kernel, lists.count(), 1);
        });
  }
}

}  // namespace heed::detail::gpu
