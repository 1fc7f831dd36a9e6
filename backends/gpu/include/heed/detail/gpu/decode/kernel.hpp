#pragma once

// The decode kernel: split-K, as in Flash-Decoding. A team's rows are the stacked queries of the
// heads and items that share K and V, and it takes one split of the keys. combine.hpp merges the
// splits.

#include <algorithm>
#include <cstdint>

#include "heed/detail/gpu/common/attention.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/queries.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/decode/slots.hpp"
#include "heed/detail/gpu/decode/stream.hpp"

namespace heed::detail::gpu {

/// Whether V is the first features of K.
inline bool values_are_keys(const Problem& problem) {
  const auto same = [](const Array& a, const Array& b) {
    return a.data == b.data && a.element == b.element && std::ranges::equal(a.stride, b.stride) &&
           std::equal(a.extent, a.extent + 3, b.extent);
  };
  const OperandRows k = problem.stored(Side::keys);
  const OperandRows v = problem.stored(Side::values);
  return same(k.entries, v.entries) && v.entries.extent[3] <= k.entries.extent[3] &&
         same(k.storage.pages, v.storage.pages) && same(k.storage.scales, v.storage.scales) &&
         k.storage.scale == v.storage.scale;
}

/// With GatherTasks for its `Slots`, it is also the forward kernel that gathers.
template <class Mma, class Fused, class Traits, class Slots = DecodeSlots>
struct DecodeKernel : KernelOn<Mma> {
  using Arch = typename Mma::arch_type;
  using State = Attention<Mma, Fused, Traits>;

  HEED_DETAIL_KERNEL void operator()(Arch& arch, std::int64_t index) const {
    if (thread_of<Mma>(arch) == 0) call.redo_flags[index] = 0;
    const Task task = uniform(arch, slots.task(call.problem, index));
    if (task.rows == 0) return;
    SplitStream<Mma, Fused, Traits> tiles(arch, call, task, shares_tiles);
    State attention(arch, call, task);
    load_queries<Mma>(arch, call.problem, call.fused.transforms.queries, task,
                      ScratchLayout<Mma>::last_buffer, attention.scores.own_rows());
    typename State::Output out = {};
    // The condition is kept in a variable: with `while (tiles.next())`, Clang keeps two copies of
    // `out`.
    for (bool more = tiles.next(); more; more = tiles.next()) {
      typename State::Scores s;
      const bool keeps = attention.scores.compute(tiles.tile(), tiles.keys(), s);
      if (keeps && tiles.is_seed_tile()) attention.normaliser.seed_max(s);
      const bool has_weights = keeps && !tiles.is_seed_tile();
      if (has_weights) {
        attention.softmax_step(tiles.tile(), s);
        attention.update_output(tiles.tile(), s, out);
      }
      if (!tiles.await_values(has_weights, s)) continue;
      Mma::accumulate(arch, s, tiles.values(), out);
    }
    attention.write_or_flag(out, task, static_cast<int>(index));
  }

  ForwardCall<Fused> call;
  Slots slots;
  bool shares_tiles;  ///< `values_are_keys`
};

}  // namespace heed::detail::gpu
