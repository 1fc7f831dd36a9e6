#pragma once

// The CPU back end's one Kokkos kernel.

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <string>

#include "heed/cpu/distance_memo.hpp"
#include "heed/cpu/evaluate.hpp"
#include "heed/cpu/kernel.hpp"
#include "heed/cpu/row_steps.hpp"
#include "heed/dsl/ops/projection.hpp"
#include "heed/dsl/tree/dependence.hpp"
#include "heed/schedule/coverage.hpp"
#include "heed/schedule/pyramids.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::cpu {

/// A team is one thread, which takes tasks until none is left. That keeps the tasks in their order,
/// longest first, where Kokkos's dynamic schedule would deal each thread a slice of them.
template <class Space, class Real>
void launch(const std::string& label, const Space& space, Kernel<Real>& kernel) {
  if (kernel.workers() == 0) return;
  using Policy = Kokkos::TeamPolicy<Space>;
  constexpr int level = 1;
  const std::size_t bytes = kernel.scratch_bytes();
  Policy policy(space, kernel.workers(), 1);
  policy.set_chunk_size(1).set_scratch_size(level, Kokkos::PerTeam(bytes));
  // Host spaces finish a kernel before they return, so it may refer to this frame.
  Kokkos::parallel_for(label, policy, [&kernel, bytes](const typename Policy::member_type& team) {
    kernel.work(team.team_scratch(level).get_shmem(bytes));
  });
}

/// Whether a tree reads a table at a place of its own for each pair. Its bounds over a tile then
/// cost as much as its values.
template <class Tree>
inline constexpr bool reads_matrix = false;
template <class T, class Op, class... Operands>
inline constexpr bool reads_matrix<Node<T, Op, Operands...>> =
    (LookupNode<Node<T, Op, Operands...>> &&
     dependence_of<Node<T, Op, Operands...>>() == Dependence::pair) ||
    (reads_matrix<typename Operands::tree_type> || ...);

template <class Kind>
inline constexpr Lanes axis_of = Kind::elementwise ? Lanes::keys : Lanes::queries;

/// Whether the score's bounds could show that far tiles change nothing.
template <class Kind, class Score>
inline constexpr bool may_fade =
    Kind::stop == Stop::output && !Kind::given && reads_key<Score> && !reads_matrix<Score>;

inline bool has_far_tiles(const Problem& problem) {
  return problem.keys() > 2 * max_lines<Lanes::queries>;
}

template <class Real, class Tree>
struct BoundsOver {
  auto operator()(const Region& region, Interval<Real> score = Interval<Real>::everything()) const {
    Box<Real> box = region.box<Real>();
    box.score = score;
    return bounds_of(tree, box);
  }

  const Tree& tree;
};

template <class Space>
struct BackEnd {
  static constexpr bool reads_views = true;

  template <class Kind, int, class Fused>
  void run(const Problem& problem, Fused fused, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    using Score = typename Fused::score_type;
    constexpr Lanes axis = axis_of<Kind>;
    static const std::string label = "heed::attention";

    Variant<Real> variant;
    variant.steps[0] = row_function<Real>(fused.steps.queries);
    variant.steps[1] = row_function<Real>(fused.steps.keys);
    variant.steps[2] = row_function<Real>(fused.steps.values);
    variant.mask_reads_scores = reads<typename Fused::mask_type, Input::score>;
    variant.score_reads_key = reads_key<Score>;
    const auto coverage = [&](const Region& region) {
      return coverage_of<Real>(fused.mask, region);
    };
    variant.coverage = coverage;

    DistanceMemos<axis, Space> memos(space, problem, lease);
    [[maybe_unused]] const auto score = memos.attach(fused.score);
    [[maybe_unused]] const auto mask = memos.attach(fused.mask);
    [[maybe_unused]] const auto weight = memos.attach(fused.weight);
    if constexpr (Fused::changes_scores) variant.modify = tile_function<axis, Real>(score);
    if constexpr (Fused::masks) variant.mask = tile_function<axis, Real>(mask);
    if constexpr (Fused::changes_weights) variant.weight = tile_function<axis, Real>(weight);

    [[maybe_unused]] const BoundsOver<Real, typename Fused::row_type> row_bounds{fused.row};
    if constexpr (Fused::adds_rows) {
      variant.row = tile_function<axis, Real>(fused.row);
      variant.row_bounds = row_bounds;
    }

    [[maybe_unused]] const BoundsOver<Real, Score> score_bounds{fused.score};
    if constexpr (may_fade<Kind, Score>) {
      if (has_far_tiles(problem)) {
        attach_pyramids(space, fused.score, lease);
        variant.score_bounds = score_bounds;
      }
    }

    Kernel<Real> kernel(problem, variant, space.concurrency());
    if (kernel.shared_count() > 0) kernel.share(lease.take<Real>(space, kernel.shared_count()));
    launch(label, space, kernel);
  }

  template <class Real, class Steps>
  void transform(const Problem& problem, const Steps& steps) const {
    static const std::string label = "heed::operand";
    Variant<Real> variant;
    variant.steps[0] = row_function<Real>(steps);
    Kernel<Real> kernel(problem, variant, space.concurrency());
    launch(label, space, kernel);
  }

  const Space& space;
};

}  // namespace heed::detail::cpu
