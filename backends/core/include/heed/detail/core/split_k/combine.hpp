#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/core/split_k/partials.hpp"

namespace heed::detail {

/// Combines a row's split-K partials into the problem's output and statistics, with a team of one
/// warp. The output may lie where the first partial does.
template <class Member, class Real>
KOKKOS_FUNCTION void combine_partials(const Member& team, const Partials<Real>& partials,
                                      const Problem& problem, std::int64_t batch, std::int64_t head,
                                      std::int64_t row) {
  // The features that a lane sums at once: one 16-byte load on a GPU, and a long loop on a CPU.
  constexpr int run = HEED_DETAIL_ON_DEVICE ? 4 : 256;
  const std::int64_t head_dim = problem.out.extent[3];
  across_lanes(team, divide_up(head_dim, run), [&](std::int64_t index) {
    const std::int64_t left = head_dim - index * run;
    // A GPU lane may read past the head dim, since a partial is padded to a multiple of 4.
    const std::int64_t count = HEED_DETAIL_ON_DEVICE ? run : min<std::int64_t>(left, run);
    Real sums[run] = {};
    for (std::int64_t n = 0; n < partials.count(); ++n) {
      const Real share = partials.share(n);
      const Real* const values = partials.partial(n) + index * run;
      for (int i = 0; i < count; ++i) sums[i] += select<Real>(share == 0, 0, share * values[i]);
    }
    for (int i = 0; i < count; ++i) {
      if (i < left) problem.out.set_real(batch, head, row, index * run + i, sums[i]);
    }
  });
  team.team_barrier();
  in_one_lane(team, [&] {
    problem.template write_statistics<Real>(batch, head, row, partials.row_max(),
                                            partials.row_sum());
  });
}

}  // namespace heed::detail
