#pragma once

// The kernel that redoes the tasks whose result was not finite.
//
// A matrix product cannot skip a masked key, so a NaN or an infinity in that key's row of V spreads
// to every query, as 0 times it is NaN. The fast kernels only flag such a task. This one goes over
// the same tiles with the same arithmetic, but with those values set apart, so every other entry
// gets the bits that finite values would have given. It is built for few registers, not for speed.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/gpu/common/attention.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/epilogue.hpp"
#include "heed/detail/gpu/common/hoisted_terms.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/queries.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/team_vote.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"

namespace heed::detail::gpu {

/// MMA traits may offer others that give the same bits with fewer registers.
template <class Mma>
struct ForRedo : std::type_identity<Mma> {};
template <class Mma>
  requires requires { typename Mma::Narrow; }
struct ForRedo<Mma> : std::type_identity<typename Mma::Narrow> {};

/// `Fast` is the fast kernel's MMA traits, and `Tasks` is its TaskTable, DecodeSlots or
/// GatherTasks.
template <class Fast, class Fused, class Traits, class Tasks>
struct RedoKernel : KernelOn<typename ForRedo<Fast>::type> {
  using Mma = typename ForRedo<Fast>::type;
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using State = Attention<Mma, Fused, Traits>;
  static constexpr int scratch_bytes = NonFiniteValues<Mma, Traits>::scratch_bytes;
  static constexpr int min_blocks_per_sm = 1;
  static constexpr std::uint32_t first_pass = ~0U;  ///< as a set of rows
  static constexpr Address buffer = ScratchLayout<Mma>::first_buffer;
  static constexpr Address values = buffer + ScratchLayout<Mma>::values;

  HEED_DETAIL_KERNEL void operator()(Arch& arch, std::int64_t team) const {
    TeamVotes<Mma> votes(arch);
    arch.barrier();
    std::uint32_t flags = 0;
    HEED_DETAIL_ROLLED
    for (std::int64_t index = team + std::int64_t{teams} * thread_of<Mma>(arch);
         index < tasks.count(); index += std::int64_t{teams} * threads)
      flags |= call.redo_flags[index];
    if (!votes.any(flags != 0)) return;

    // If a row's sums overflow even so, a second pass redoes just that row, with V scaled down. No
    // sum of float16 values overflows a float.
    constexpr bool may_overflow = !std::same_as<typename Mma::Element, float16>;
    std::uint32_t rows = first_pass;
    HEED_DETAIL_ROLLED
    for (auto index = static_cast<int>(team); index < tasks.count();
         index += rows == first_pass ? teams : 0) {
      if (call.redo_flags[index] == 0) continue;
      const std::uint32_t overflowed = attend(arch, index, rows);
      const bool again = may_overflow && votes.any(overflowed != 0) && rows == first_pass;
      rows = again ? overflowed : first_pass;
    }
  }

  /// Writes the thread's rows that have a bit in `wanted`, and returns those whose sums overflowed.
  HEED_DETAIL_KERNEL std::uint32_t attend(Arch& arch, int index, std::uint32_t wanted) const {
    // 2^-32 offsets the sum over fewer than 2^31 keys.
    const auto value_scale = [&] { return opaque(wanted) == first_pass ? Real{1} : Real{0x1p-32}; };
    arch.barrier();  // every warp is done with the previous task's scratch
    const Task task = uniform(arch, tasks.task(call.problem, index));
    State attention(arch, call, task);
    TileWalk<Mma, Fused, Traits> walk(arch, call.fused, task);
    const NonFiniteValues<Mma, Traits> non_finite(arch, call.problem, task, threads);
    if constexpr (!Traits::given_scores) {
      load_queries<Mma>(arch, call.problem, call.fused.transforms.queries, task, buffer,
                        attention.scores.own_rows());
    }
    typename State::Output out = {};
    const Tile seed = seed_tile<Mma, Fused, Traits>(task);
    HEED_DETAIL_ROLLED
    for (bool seeds = seed.keys > 0;; seeds = false) {
      const Tile tile = seeds ? seed : walk.next();
      if (tile.keys == 0) break;
      fetch(arch, with_opaque_head(task.pairs), task.columns, tile);
      non_finite.remove(values, value_scale());
      typename State::Scores s;
      if (!attention.scores.compute(tile, buffer, s)) continue;
      if (seeds) {
        attention.normaliser.seed_max(s);
        continue;
      }
      attention.softmax_step(tile, s);
      attention.update_output(tile, s, out, value_scale());
      non_finite.note(tile, s);
      Mma::accumulate(arch, s, values, out);
    }
    const Task again = tasks.task(call.problem, opaque(index));
    const std::uint32_t overflowed = Mma::across_row(
        arch, attention.finish(out, again), [](std::uint32_t a, std::uint32_t b) { return a | b; });
    non_finite.add_to(out);
    Epilogue<Mma, Traits>(arch, call.problem, call.partials, again)
        .write(attention.normaliser, out, value_scale(), wanted);
    return overflowed;
  }

  /// A barrier must follow.
  HEED_DETAIL_KERNEL void fetch(Arch& arch, const Region& pairs, const Columns& columns,
                                const Tile& tile) const {
    arch.barrier();
    using Terms = HoistedTerms<Mma, typename Fused::score_type>;
    Terms::start_tile(arch, call.fused.score, pairs, tile, buffer);
    Terms::fill_lines(arch, call.fused.score, pairs, tile, buffer);
    if constexpr (!Traits::given_scores) {
      copy_and_wait<Mma>(arch,
                         cache_of<Mma, Traits, Side::keys>(arch, call.problem, pairs, columns),
                         tile.first_key, tile.keys, buffer);
    }
    copy_and_wait<Mma>(arch,
                       cache_of<Mma, Traits, Side::values>(arch, call.problem, pairs, columns),
                       tile.first_key, tile.keys, values);
  }

  ForwardCall<Fused> call;
  Tasks tasks;
  int teams;
  int threads;  ///< of a team
};

}  // namespace heed::detail::gpu
