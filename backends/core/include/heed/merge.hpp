#pragma once

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>
#include <string>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed {
namespace detail {

/// The kernel of `merge`, with a team for each row.
struct MergeRows {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const auto* const extent = merged.out.extent;
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t row = index % extent[2];
    const std::int64_t head = index / extent[2] % extent[1];
    const std::int64_t batch = index / extent[2] / extent[1];
    const double lse_a = a.lse.real(0, batch, head, row);
    const double lse_b = b.lse.real(0, batch, head, row);
    team.team_barrier();  // the merged lse may take the place of either

    const double row_max = max(max(-largest_finite<double>, lse_a), lse_b);
    const double weight_a = std::exp(lse_a - row_max);
    const double weight_b = std::exp(lse_b - row_max);
    const double row_sum = weight_a + weight_b;
    const double share_a = weight_a / row_sum;
    const double share_b = weight_b / row_sum;
    across_lanes(team, extent[3], [&](std::int64_t f) {
      const double of_a = weight_a == 0 ? 0 : share_a * a.out.real(batch, head, row, f);
      const double of_b = weight_b == 0 ? 0 : share_b * b.out.real(batch, head, row, f);
      merged.out.set_real(batch, head, row, f, of_a + of_b);
    });
    in_one_lane(team,
                [&] { merged.lse.set_real(0, batch, head, row, row_max + std::log(row_sum)); });
  }

  Partial a;
  Partial b;
  Partial merged;
  std::int64_t first_task = 0;
};

}  // namespace detail

/// Combines the results of a softmax over two disjoint sets of keys into that over both. Outputs
/// are indexed (batch, head, query, feature) and their lse (batch, head, query). `out` and `lse`
/// may be the very Views of either part. A part whose lse is -inf counts for nothing, whatever its
/// output.
template <detail::ExecutionSpace Space, class OutA, class LseA, class OutB, class LseB, class Out,
          class Lse>
void merge([[maybe_unused]] const Space& space, [[maybe_unused]] const OutA& out_a,
           [[maybe_unused]] const LseA& lse_a, [[maybe_unused]] const OutB& out_b,
           [[maybe_unused]] const LseB& lse_b, [[maybe_unused]] const Out& out,
           [[maybe_unused]] const Lse& lse) {
  using namespace detail;
  if constexpr (!(FloatingView<OutA, 4> && FloatingView<OutB, 4> && FloatingView<Out, 4> &&
                  Writable<Out> && FloatingView<LseA, 3> && FloatingView<LseB, 3> &&
                  FloatingView<Lse, 3> && Writable<Lse>)) {
    static_assert(never<Out>,
                  "heed: merge takes out_a, lse_a, out_b, lse_b, and then a writable out and lse: "
                  "floating-point Views of rank 4 and 3 in turn.");
  } else {
    expect_reach<reaches<Space, OutA> && reaches<Space, OutB> && reaches<Space, Out> &&
                 reaches<Space, LseA> && reaches<Space, LseB> && reaches<Space, Lse>>();
    static const std::string label = "heed::merge";
    const auto part = [](const auto& output, const auto& sums) {
      return Partial{detail::array_of(output), detail::array_of(sums)};
    };
    const MergeRows rows{part(out_a, lse_a), part(out_b, lse_b), part(out, lse)};
    check_merge(rows.a, rows.b, rows.merged);
    launch_row_teams(label, space, rows, rows.merged.lse.size());
  }
}

/// On the default instance of `out`'s execution space.
template <class OutA, class LseA, class OutB, class LseB, class Out, class Lse>
void merge(const OutA& out_a, const LseA& lse_a, const OutB& out_b, const LseB& lse_b,
           const Out& out, const Lse& lse) {
  heed::merge(detail::default_instance<Out>(), out_a, lse_a, out_b, lse_b, out, lse);
}

}  // namespace heed
