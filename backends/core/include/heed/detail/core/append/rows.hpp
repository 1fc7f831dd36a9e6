#pragma once

// The kernel of `append`.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/append/new_row.hpp"
#include "heed/detail/core/append/quantize.hpp"
#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// The check of a back end whose host has read the lengths and pages itself.
struct NoAppendCheck {
  template <class Team>
  KOKKOS_FUNCTION static bool admits(const Team&, const AppendJob&, std::int64_t, const NewRow&) {
    return true;
  }
};

/// A team writes one new row into the cache. The row of an idle sequence has no place, and neither
/// has one whose length or page is wrong, which on a GPU is found only here.
template <class Real, class Check>
struct AppendRows {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t row = index % job.queries();
    const std::int64_t head = index / job.queries() % job.heads();
    const NewRow added(job, index / job.queries() / job.heads(), row);
    if (!check.admits(team, job, index, added) || !added.has_slot) return;
    const std::int64_t batch = added.batch;
    const RowSlot slot = added.slot;
    if (job.cache().is_quantized()) {
      const auto entry = [&](std::int64_t f) { return job.rows.real<Real>(batch, head, row, f); };
      if (job.entries.element == element_of<std::int8_t>)
        return quantize<std::int8_t>(team, entry, slot, head);
      return quantize<float8_e4m3>(team, entry, slot, head);
    }
    // The lambda copies both arrays, so that their strides and types stay in registers.
    across_lanes(team, job.rows.extent[3], [=, from = job.rows, to = job.entries](std::int64_t f) {
      to.set_real(slot.block, head, slot.row, f, from.template real<Real>(batch, head, row, f));
    });
  }

  /// Writes the row whose features are `entry(f)`, and its scale unless that is fixed.
  template <class Entry, class Team, class Row>
  KOKKOS_FUNCTION void quantize(const Team& team, const Row& entry, RowSlot slot,
                                std::int64_t head) const {
    const std::int64_t head_dim = job.rows.extent[3];
    const Array& scales = job.storage.scales;
    const Real size = max_across_lanes<Real>(team, head_dim, [&](std::int64_t f) {
      return is_nan(entry(f)) ? highest<Real> : abs(entry(f));
    });
    const Real scale = job.storage.has_row_scales() ? scale_for<Entry>(size, scales.element)
                                                    : job.cache().scale<Real>(slot, head);
    if (job.storage.has_row_scales())
      in_one_lane(team, [&] { scales.set_real(0, slot.block, head, slot.row, scale); });
    // At the very top of its type's range, an entry that is rounded up would be read as infinite.
    const double top = size <= largest_entry ? largest_entry : double{largest_finite<Real>};
    const auto most = static_cast<Real>(rounded_down<Entry>(top / abs(scale)));
    across_lanes(team, head_dim, [&](std::int64_t f) {
      *static_cast<Entry*>(job.entries.at(slot.block, head, slot.row, f)) =
          quantized<Entry>(entry(f), scale, most);
    });
  }

  AppendJob job;
  double largest_entry;  ///< the largest number of the type that the rows came in
  Check check;
  std::int64_t first_task = 0;
};

/// Takes the new rows of K or V through their transforms, into the workspace. It writes no cache,
/// so it may still refuse them.
template <class Real, class BackEnd, class Transforms>
auto prepare_append(const BackEnd& back_end, AppendJob job, const Transforms& transforms,
                    WorkspaceLease& lease) {
  using Check = decltype(back_end.check(job, transforms, lease));
  const double largest_entry = largest_finite_of(job.rows.element);
  if (job.rows.size() == 0) return AppendRows<Real, Check>{job, largest_entry, {}};
  if constexpr (has_transforms<Transforms>) {
    const Array copy =
        packed_array(lease.take<Real>(back_end.space, job.rows.size()), job.rows.extent);
    back_end.template transform<Real>({job.as_batch(), Side::queries, job.rows, copy}, transforms);
    job.rows = copy;
  }
  return AppendRows<Real, Check>{job, largest_entry, back_end.check(job, transforms, lease)};
}

template <class Space, class Real, class Check>
void write_cache(const Space& space, const AppendRows<Real, Check>& rows) {
  static const std::string label = "heed::append";
  const Array& entries = rows.job.rows;
  if (entries.size() > 0) launch_row_teams(label, space, rows, entries.size() / entries.extent[3]);
}

}  // namespace heed::detail
