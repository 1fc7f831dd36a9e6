#pragma once

// The checks that `append` makes in its own kernel. To find two new rows that go to one slot of a
// pool, an earlier kernel has each row write its number into a word for its slot; one of the two
// then reads the other's number. The words need no clearing, as only those just written are read.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/core/append/new_row.hpp"
#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/gpu/checks/enqueue.hpp"
#include "heed/detail/gpu/checks/settings.hpp"

namespace heed::detail::gpu {

/// For each slot of a pool, the number of a new row that goes there.
struct SlotOwners {
  HEED_DETAIL_FUNCTION std::uint32_t& of(const AppendJob& job, const NewRow& row) const {
    return numbers[row.slot.block * job.entries.extent[2] + row.slot.row];
  }

  std::uint32_t* numbers = nullptr;
};

struct ClaimSlots {
  HEED_DETAIL_FUNCTION void operator()(std::int64_t number) const {
    const NewRow row(job, number / job.queries(), number % job.queries());
    if (row.has_slot)
      Kokkos::atomic_store(&owners.of(job, row), static_cast<std::uint32_t>(number));
  }

  AppendJob job;
  SlotOwners owners;
};

class NewRowsCheck {
 public:
  /// For a job with no rows.
  NewRowsCheck() = default;

  template <class Space>
  NewRowsCheck(const Space& space, const AppendJob& job, WorkspaceLease& lease)
      : rules_(job, "append", "offset") {
    rules_.faults = lease.fault_slot(space);
    const std::int64_t rows = job.query_batches() * job.queries();
    if (!job.cache().storage.pages.is_present() || rows < 2) return;
    owners_.numbers =
        lease.take<std::uint32_t>(space, job.entries.extent[0] * job.entries.extent[2]);
    for_each_index(check_label(), space, rows, ClaimSlots{job, owners_});
  }

  /// Reports any fault of a task's row, and returns whether the row may be written to its slot.
  template <class Team>
  HEED_DETAIL_FUNCTION bool admits(const Team& team, const AppendJob& job, std::int64_t task,
                                   const NewRow& row) const {
    in_one_lane(team, [&] { report_faults(job, task, row); });
    return row.has_slot && !has_lost_slot(job, row);
  }

 private:
  HEED_DETAIL_FUNCTION bool has_lost_slot(const AppendJob& job, const NewRow& row) const {
    return owners_.numbers != nullptr &&
           owners_.of(job, row) != static_cast<std::uint32_t>(row.number);
  }

  /// Each task checks its own row. The tasks also share out the sequences, since a sequence may
  /// have no new row.
  HEED_DETAIL_FUNCTION void report_faults(const AppendJob& job, std::int64_t task,
                                          const NewRow& row) const {
    const std::int64_t tasks = job.query_batches() * job.heads() * job.queries();
    for (std::int64_t batch = task; batch < job.batches(); batch += tasks)
      check_sequence(job, batch);
    if (row.key < 0) return;
    if (!row.has_slot) {
      rules_.expect_page(job.cache(), job.side, row.batch, row.key / job.entries.extent[2]);
    } else if (has_lost_slot(job, row)) {
      const std::int64_t other = owners_.of(job, row);
      rules_.faults->report(
          {DeviceFault::Cause::shared_slot, SettingRules::page_table_of(job.side), row.batch,
           job.sequence_with(other / job.queries(), other % job.queries()), 0, 0, row.key});
    }
  }

  HEED_DETAIL_FUNCTION void check_sequence(const AppendJob& job, std::int64_t batch) const {
    rules_.expect_queries(job, batch);
    const std::int64_t length = job.key_lengths.get(batch, 0);
    if (length == 0) return;
    const Region sequence = job.sequence(batch);
    rules_.expect(rules_.key_lengths, batch, length, sequence.queries.size(), job.keys());
    if (!sequence.empty())
      rules_.expect_offset(rules_.key_offsets, tokens_of(sequence, Side::keys));
  }

  SettingRules rules_;
  SlotOwners owners_;
};

}  // namespace heed::detail::gpu
