#pragma once

// The checks of `append`, which its own kernel makes. To find two rows that go to one slot of a
// pool, a kernel before it has each row write its number for its slot; one of the two then finds
// the other's. No slot needs clearing, as only those that were claimed are read.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/gpu/checks/enqueue.hpp"
#include "heed/detail/gpu/checks/settings.hpp"
#include "heed/detail/core/append/new_row.hpp"

namespace heed::detail::gpu {

/// For each slot of a pool, the number of a new row that goes there.
struct SlotOwners {
  HEED_DETAIL_FUNCTION std::uint32_t& of(const Problem& problem, const NewRow& row) const {
    return numbers[row.slot.block * problem.k.extent[2] + row.slot.row];
  }

  std::uint32_t* numbers = nullptr;
};

struct ClaimSlots {
  HEED_DETAIL_FUNCTION void operator()(std::int64_t number) const {
    const NewRow row(problem, number / problem.queries(), number % problem.queries());
    if (row.has_slot)
      Kokkos::atomic_store(&owners.of(problem, row), static_cast<std::uint32_t>(number));
  }

  Problem problem;
  SlotOwners owners;
};

class NewRowsCheck {
 public:
  /// One that is off, where the host has made the checks.
  NewRowsCheck() = default;

  template <class Space>
  NewRowsCheck(const Space& space, const Problem& problem, Side side, WorkspaceLease& lease)
      : rules_(problem, "append", lease.fault_slot(space)), side_(side) {
    const std::int64_t rows = problem.query_batches() * problem.queries();
    if (!problem.stored(Side::keys).storage.pages.is_present() || rows < 2) return;
    owners_.numbers = lease.take<std::uint32_t>(space, problem.k.extent[0] * problem.k.extent[2]);
    for_each_index(check_label(), space, rows, ClaimSlots{problem, owners_});
  }

  HEED_DETAIL_FUNCTION bool is_on() const { return rules_.faults != nullptr; }

  HEED_DETAIL_FUNCTION bool has_lost_slot(const Problem& problem, const NewRow& row) const {
    return owners_.numbers != nullptr &&
           owners_.of(problem, row) != static_cast<std::uint32_t>(row.number);
  }

  /// Each task calls this for its row. They share out the sequences, as some may have no row.
  HEED_DETAIL_FUNCTION void report_faults(const Problem& problem, std::int64_t task,
                                          const NewRow& row) const {
    const std::int64_t tasks = problem.query_batches() * problem.heads() * problem.queries();
    for (std::int64_t batch = task; batch < problem.batches(); batch += tasks)
      check_sequence(problem, batch);
    if (row.key < 0) return;
    if (!row.has_slot) {
      rules_.expect_page(problem.stored(Side::keys), side_, row.batch,
                         row.key / problem.k.extent[2]);
    } else if (has_lost_slot(problem, row)) {
      const std::int64_t other = owners_.of(problem, row);
      rules_.faults->report(
          {DeviceFault::Cause::shared_slot, SettingRules::page_table_of(side_), row.batch,
           problem.sequence_with(other / problem.queries(), other % problem.queries()), 0, 0, row.key});
    }
  }

 private:
  HEED_DETAIL_FUNCTION void check_sequence(const Problem& problem, std::int64_t batch) const {
    rules_.expect_queries(problem, batch);
    const std::int64_t length = problem.key_lengths.get(batch, 0);
    if (length == 0) return;
    const Region sequence = problem.sequence(batch);
    rules_.expect(rules_.key_lengths, batch, length, sequence.queries.size(), problem.keys());
    if (!sequence.empty()) rules_.expect_offset(rules_.key_offsets, tokens_of(sequence, Side::keys));
  }

  SettingRules rules_;
  Side side_ = Side::keys;
  SlotOwners owners_;
};

}  // namespace heed::detail::gpu
