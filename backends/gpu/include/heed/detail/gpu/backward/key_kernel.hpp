#pragma once

// The kernel for dK and dV, with four products a pair. A team keeps some rows of both in registers,
// and visits every tile of queries that adds to them, in each head that shares them.

#include <cstdint>

#include "heed/detail/gpu/backward/tile_gradient.hpp"
#include "heed/detail/gpu/backward/tile_stream.hpp"
#include "heed/detail/gpu/common/team_vote.hpp"
#include "heed/detail/gpu/common/weight_scaling.hpp"
#include "heed/detail/gpu/gather/query_lists.hpp"

namespace heed::detail::gpu {

/// The pairs of one block of keys, with the first of the heads that share them. Blocks start at
/// the sequence's first key, so that padding on the left does not change the order of any sum.
HEED_DETAIL_FUNCTION Region key_block(const Problem& problem, std::int64_t batch,
                                      std::int64_t kv_head, std::int64_t block, int rows) {
  Region pairs = clamped_sequence(problem, batch, kv_head * (problem.heads() / problem.kv_heads()));
  const std::int64_t first = pairs.keys.begin + block * rows;
  pairs.keys = Range{first, first + rows}.within(pairs.keys);
  return pairs;
}

/// It gives dK if `OfKeys`, and dV if `OfValues`.
template <class Mma, class Fused, class Derived, class Traits, bool OfKeys, bool OfValues>
struct KeyGradientKernel : KernelOn<Mma> {
  using Arch = typename Mma::arch_type;
  using Steps = TileGradient<Mma, Fused, Derived, Traits, true>;
  using Scores = typename Steps::Scores;
  static constexpr Address second_tile = ScratchLayout<Mma>::values;

  /// One of the two gradients.
  template <bool IsPlainSoftmax>
  struct Gradient {
    HEED_DETAIL_KERNEL void accumulate(Arch& arch, Scores& left, Address tile) {
      scaling.scale_weights(left);
      scaling.rescale(sums);
      Mma::accumulate(arch, left, tile, sums);
    }
    HEED_DETAIL_KERNEL bool write(const Steps& steps, Side side) {
      scaling.finish(sums);
      return steps.write(side, sums);
    }

    WeightScalingFor<Mma, IsPlainSoftmax> scaling;
    typename Steps::Sums sums = {};
  };
  using KeyGradient = Gradient<false>;
  using ValueGradient = Gradient<Steps::softmax && !Fused::changes_weights>;

  HEED_DETAIL_KERNEL void operator()(Arch& arch, std::int64_t team) const {
    const Problem& problem = call.problem;
    const std::int64_t blocks = divide_up(problem.keys(), team_rows<Mma>);
    const Region pairs =
        key_block(problem, team / blocks / problem.kv_heads(), team / blocks % problem.kv_heads(),
                  team % blocks, team_rows<Mma>);
    if (pairs.keys.empty() || call.work_in(pairs) == nothing_left) return;
    Task task = uniform(arch, Task{pairs});
    TeamVotes<Mma> votes(arch);
    Steps steps(arch, call, task);
    steps.template load_own_rows<OfKeys>();
    HEED_DETAIL_ROLLED
    for (bool guarded = false;; guarded = true) {
      KeyGradient d_k{decltype(d_k.scaling)(arch)};
      ValueGradient d_v{decltype(d_v.scaling)(arch)};
      const auto group = static_cast<int>(task.pairs.heads_per_kv_head);
      const auto first_head = static_cast<int>(kv_head_of(task.pairs)) * group;
      HEED_DETAIL_ROLLED
      for (int head = first_head; head < first_head + group; ++head) {
        task.pairs.heads = {head, head + 1};
        if constexpr (is_gathering<Mma>)
          queries.template bind<Mma>(task, pairs.queries, team % blocks);
        steps.scores.bind();
        accumulate_tiles(arch, steps, task, guarded, d_k, d_v);
      }
      const bool finite = both(!OfKeys || d_k.write(steps, Side::keys),
                               !OfValues || d_v.write(steps, Side::values));
      if (guarded || !votes.any(!finite)) return;
    }
  }

  /// The main loop, over the tiles of one head.
  HEED_DETAIL_KERNEL void accumulate_tiles(Arch& arch, Steps& steps, const Task& task, bool guarded,
                                           [[maybe_unused]] KeyGradient& d_k,
                                           [[maybe_unused]] ValueGradient& d_v) const {
    TileStream<Mma, Fused, Derived, Traits, true> tiles(arch, call, task);
    for (bool more = tiles.next(); more; more = tiles.next()) {
      const Tile tile = tiles.tile();
      typename Steps::Kept kept = 0;
      Scores products;
      Scores weights = {};
      Scores d = {};
      const bool keeps = steps.scores.multiply(tile, tiles.buffer(), products, kept);
      if (keeps) {
        steps.recompute(
            tile, tiles.buffer(), kept, products, [&](int, int i) { return tiles.state(i); },
            weights);
        if constexpr (OfKeys) {
          NoTables tables;
          steps.weight_gradient(tile, tiles.buffer(), d);
          steps.score_gradient(
              tile, kept, products, weights, [&](int, int i) { return tiles.state(i).delta; },
              tables, d);
        }
        steps.scores.reweight(tile, weights);
      }
      if (guarded && OfKeys) steps.zero_non_finite(tiles.buffer());
      if (guarded && OfValues) steps.zero_non_finite(tiles.buffer() + second_tile);
      if (!keeps) continue;
      if constexpr (OfValues) d_v.accumulate(arch, weights, tiles.buffer() + second_tile);
      if constexpr (OfKeys) d_k.accumulate(arch, d, tiles.buffer());
    }
  }

  BackwardCall<Fused, Derived> call;
  std::conditional_t<is_gathering<Mma>, QueryLists, Absent> queries;
};

}  // namespace heed::detail::gpu
