#pragma once

// From a pipeline to its TiledMask. This is compiled in the user's file, for `explain`, `draw` and
// the benchmarks.

#include <cstdint>

#include "heed/detail/reference/arguments.hpp"
#include "heed/detail/reference/dense/run.hpp"
#include "heed/detail/reference/explain/cpu.hpp"
#include "heed/detail/reference/explain/gpu.hpp"
#include "heed/detail/reference/host_copies.hpp"
#include "heed/detail/reference/tiles/statistics.hpp"

namespace heed::detail {

template <class Piped>
using TraitsFor = TraitsOf<Piped, FirstView<Piped>>;

/// Fuses the stages in front of the normaliser.
struct FuseScoreStage {
  template <class Fused, class Next>
  auto operator()(const Fused& fused, [[maybe_unused]] const Next& stage) const {
    if constexpr (Next::kind < StageKind::normaliser) {
      return FuseStage{}(fused, stage);
    } else {
      return fused;
    }
  }
};

/// Checks a pipeline as `run` would, and calls `use(tiled_mask, formula)`. The formula has only the
/// score and mask stages. The host can evaluate its mask, and its score too if `WithScore`.
template <bool WithScore, class BackEnd, class Piped, class Use>
auto with_tiled_mask(const BackEnd& back_end, const Piped& pipeline, const Use& use) {
  using Real = AccumulatorOf<ElementIn<Piped>>;
  auto fused = fuse<Real, FuseScoreStage>(pipeline);
  using Mask = decltype(fused.mask);
  constexpr bool reads_scores = reads<Mask, Input::score>;
  constexpr bool projects = WithScore && reads_projection<decltype(fused.score)>;

  Problem problem = checked_problem<BackEnd::reads_views>(pipeline, fuse<Real>(pipeline), Absent{});
  Tiling tiling;
  if constexpr (gathers<decltype(fused), TraitsFor<Piped>>) {
    tiling = {1, driving_lists(fused).block};
  } else {
    using Whole = decltype(fuse<Real>(pipeline));
    tiling = tiling_of<TraitsFor<Piped>, head_dim_limit<Piped>(), Whole>(back_end, problem);
  }
  Workspace workspace;
  WorkspaceLease lease(&workspace);
  if constexpr (reads_scores || projects)
    prepare_reference<caching_in<Piped>()>(back_end.space, problem, fused, lease);
  HostCopies copies(back_end);
  copies.bring_settings(problem);
  if constexpr (reads_scores) copies.bring_source(problem);
  if constexpr (WithScore) copies.bring_tables(fused.score);
  copies.bring_tables(fused.mask);
  const auto host = host_instance(back_end.space);
  attach_min_max_trees(host, fused.mask, lease);
  sort_lists_on_host(host, problem, fused.mask, lease);
  host.fence("heed::inspect");

  const auto coverage = [&](const Region& region) { return coverage_of<Real>(fused.mask, region); };
  const auto count_kept = [&](const Region& region) {
    std::int64_t kept = 0;
    for (std::int64_t query = region.queries.begin; query < region.queries.end; ++query) {
      for (std::int64_t key = region.keys.begin; key < region.keys.end; ++key) {
        Point<Real> at = region.point<Real>(query, key);
        if (reads_scores) at.score = static_cast<Real>(source_score(problem, region, query, key));
        kept += value_of(fused.mask, at);
      }
    }
    return kept;
  };
  return use(TiledMask{.problem = problem,
                       .batches = {0, problem.batches()},
                       .heads = {0, problem.heads()},
                       .tiling = tiling,
                       .masks = decltype(fused)::masks,
                       .varies_by_head = reads<Mask, Input::head, Input::kv_head, Input::score>,
                       .varies_by_sequence =
                           reads<Mask, Input::batch, Input::score> || problem.varies_by_sequence(),
                       .pair_cost = reads_scores ? 1 + problem.q.extent[3] : 1,
                       .coverage = coverage,
                       .count_kept = count_kept},
             fused);
}

/// The exact counts for the kernel that `run` would enqueue on `space`. It allocates and fences.
template <ExecutionSpace Space, Pipeable Argument>
TileCounts count_tiles([[maybe_unused]] const Space& space,
                       [[maybe_unused]] const Argument& pipeline) {
  if constexpr (is_runnable<Space, Argument>()) {
    return with_tiled_mask<false>(
        BackEndOf<Space>{space}, pipeline_of(pipeline),
        [](const TiledMask& tiled_mask, const auto&) { return count_tiles(tiled_mask); });
  } else {
    return {};
  }
}

}  // namespace heed::detail
