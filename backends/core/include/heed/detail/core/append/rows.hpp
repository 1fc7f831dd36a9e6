#pragma once

// The kernel of `append`.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>
#include <string>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/append/quantize.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/gpu/checks/enqueue.hpp"
#include "heed/detail/gpu/checks/new_rows.hpp"
#include "heed/detail/core/append/new_row.hpp"
#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// The new rows stand as Q, and the cache as K, so that they have the positions of its last keys.
inline Problem appending(const Array& rows, const Stored& cache, const Array& lengths,
                         const Array& starts) {
  Problem problem;
  problem.q = rows;
  problem.k = cache.entries;
  problem.storage[static_cast<int>(Side::keys)] = cache.storage;
  problem.stop = Stop::operand;
  apply_setter(problem, Setter::cache_lengths, 0, lengths);
  apply_setter(problem, Setter::ragged, 0, starts);
  return problem;
}

/// A team writes one row of Q into K. The row of an idle item has no place, and neither has one
/// whose length or page is wrong, which on a GPU is found only here.
template <class Real>
struct AppendRows {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t row = index % problem.queries();
    const std::int64_t head = index / problem.queries() % problem.heads();
    const NewRow added(problem, index / problem.queries() / problem.heads(), row);
    if (check.is_on()) in_one_lane(team, [&] { check.report_faults(problem, index, added); });
    if (!added.has_slot || check.has_lost_slot(problem, added)) return;
    const std::int64_t batch = added.batch;
    const RowSlot slot = added.slot;
    const Stored cache = problem.stored(Side::keys);

    const std::int64_t width = problem.q.extent[3];
    const auto entry = [&](std::int64_t f) { return problem.q.real<Real>(batch, head, row, f); };
    const Array& scales = cache.storage.scales;
    if (!scales.is_present()) {
      // Copies, whose strides and types the compiler can keep in registers along the row.
      across_lanes(team, width, [=, from = problem.q, to = cache.entries](std::int64_t f) {
        to.set_real(slot.block, head, slot.row, f, from.template real<Real>(batch, head, row, f));
      });
      return;
    }
    const Real size = max_across_lanes<Real>(team, width, [&](std::int64_t f) {
      return is_nan(entry(f)) ? highest<Real> : abs(entry(f));
    });
    const Real scale = scale_for(size, scales.element);
    in_one_lane(team, [&] { scales.set_real(0, slot.block, head, slot.row, scale); });
    // At the very top of its type's range, an entry that is rounded up would be read as infinite.
    const double top = size <= largest_entry ? largest_entry : double{largest_finite<Real>};
    const auto most = static_cast<Real>(min(double{max_quantized}, std::floor(top / scale)));
    across_lanes(team, width, [&](std::int64_t f) {
      const Real steps = std::rint(entry(f) / scale);
      *static_cast<std::int8_t*>(cache.entries.at(slot.block, head, slot.row, f)) =
          static_cast<std::int8_t>(is_nan(steps) ? 0 : min(max(steps, -most), most));
    });
  }

  Problem problem;
  double largest_entry;  ///< of the type that the rows had before their steps
  gpu::NewRowsCheck check;
  std::int64_t first_task = 0;
};

/// Takes the new rows of K or V through their steps, into the workspace. It writes no cache, so it
/// may still refuse them.
template <class Real, class BackEnd, class Steps>
AppendRows<Real> prepare_append([[maybe_unused]] const BackEnd& back_end, Problem problem,
                                Side side, [[maybe_unused]] const Steps& steps,
                                [[maybe_unused]] WorkspaceLease& lease) {
  const double largest_entry = largest_finite_of(problem.q.element);
  if (problem.q.size() == 0) return {problem, largest_entry, {}};
  if constexpr (has_transforms<Steps>) {
    problem.out =
        packed_array(lease.take<Real>(back_end.space, problem.q.size()), problem.q.extent);
    back_end.template transform<Real>(problem, steps);
    problem.q = problem.out;
  }
  if constexpr (BackEnd::reads_views) {
    check_quantizable(problem, side);
    return {problem, largest_entry, {}};
  } else {
    gpu::enqueue_positions_check(back_end.space, problem, Side::queries, steps, lease);
    return {problem, largest_entry, gpu::NewRowsCheck(back_end.space, problem, side, lease)};
  }
}

template <class Space, class Real>
void write_cache(const Space& space, const AppendRows<Real>& rows) {
  static const std::string label = "heed::append";
  const Array& entries = rows.problem.q;
  if (entries.size() > 0) launch_row_teams(label, space, rows, entries.size() / entries.extent[3]);
}

}  // namespace heed::detail
