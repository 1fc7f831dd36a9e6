#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"

namespace heed::detail::gpu {

/// The tiles of one split in decoding. V is fetched only once the weights are known, and then just
/// the rows that have any. The next tile of K comes with it, so a team waits for memory once a
/// tile. It needs one buffer, which leaves room for other teams to work meanwhile.
///
/// Under a decaying bias a row's greatest scores are near its own position. So the first tile is a
/// preview of those keys, which only raises the peaks: the weights of a far split then come out 0.
template <class Form, class Fused, class Traits>
class SplitStream {
  using Machine = typename Form::machine_type;
  using Real = typename Form::Real;
  using Layout = ScratchLayout<Form>;
  static constexpr bool previews = reads_key<typename Fused::score_type> && !Traits::pointwise;
  static_assert(Form::tile_keys <= 32);

 public:
  HEED_DETAIL_KERNEL SplitStream(Machine& machine, const Problem& problem, const Fused& fused,
                                 const Task& task, Attempt attempt)
      : machine_(machine),
        rows_(task.rows),
        fetch_(machine, problem, fused, task.pairs, attempt),
        tile_(fetch_.find()) {
    if (previews && tile_.keys > 0 && !task.near_keys.empty()) {
      const int keys = min(static_cast<int>(task.near_keys.size()), int{Form::tile_keys});
      after_preview_ = tile_;
      tile_ = {static_cast<int>(task.near_keys.end) - keys, keys, false};
    }
    bring_keys();
    await();
  }

  /// Whether there is a tile, whose K is then in scratch. `advance` moves on from it.
  HEED_DETAIL_KERNEL bool next() const { return tile_.keys > 0; }

  HEED_DETAIL_KERNEL const Tile& tile() const { return tile_; }
  HEED_DETAIL_KERNEL static Address buffer() { return 0; }
  HEED_DETAIL_KERNEL bool is_preview() const { return previews && after_preview_.keys > 0; }

  /// Brings this tile's V and the next one's K. Every thread calls it, with its weights if its warp
  /// `has_weights`. Returns whether any of the warp's is not 0.
  HEED_DETAIL_KERNEL bool advance(bool has_weights, const Real (&weights)[Form::rows][Form::keys]) {
    const std::uint32_t own = has_weights ? weighed_in_warp(weights) : 0;
    if (machine_.lane() == 0) machine_.store(marks_of(machine_.warp()), own);
    machine_.barrier();  // all have left K, and the last tile's V
    const SomeRows weighed{weighed_in_team()};
    if (weighed.bits != 0)
      fetch_.values().start(tile_.first_key, tile_.keys, Layout::tile, weighed);
    tile_ = is_preview() ? after_preview_ : fetch_.find();
    after_preview_ = {};
    bring_keys();
    if (weighed.bits != 0) fetch_.values().finish(Layout::tile);
    await();
    return own != 0;
  }

 private:
  HEED_DETAIL_KERNEL void bring_keys() {
    if (tile_.keys == 0) return;
    fetch_.keys().start(tile_.first_key, tile_.keys, 0);
    fetch_.keys().finish(0);
  }

  HEED_DETAIL_KERNEL void await() {
    Form::await_copies(machine_);
    machine_.barrier();
  }

  HEED_DETAIL_KERNEL static Address marks_of(int warp) { return Layout::marks + 4 * warp; }

  /// A bit for each key that a row in use weighs.
  HEED_DETAIL_KERNEL std::uint32_t weighed_in_warp(const Real (&weights)[Form::rows][Form::keys]) {
    const int lane = machine_.lane();
    std::uint32_t bits = 0;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Form::rows; ++r) {
      std::uint32_t of_row = 0;
      HEED_DETAIL_UNROLL
      for (int i = 0; i < Form::keys; ++i) of_row |= weights[r][i] != 0 ? 1U << Form::key(0, i) : 0;
      bits |= machine_.warp() * Form::warp_rows + Form::row(lane, r) < rows_ ? of_row : 0;
    }
    bits <<= Form::key(lane, 0);
    if constexpr (Form::on_matrix_cores) {
      HEED_DETAIL_UNROLL
      for (int distance = 1; distance < hardware_lanes<Form>; distance *= 2)
        bits |= machine_.shuffle_xor(bits, distance);
    }
    return bits;
  }

  /// It is 0 for a thread that copies nothing.
  HEED_DETAIL_KERNEL std::uint32_t weighed_in_team() const {
    const int rows = ChunkPlaces<Form>::takes_part(machine_) ? rows_ : 0;
    std::uint32_t bits = 0;
    HEED_DETAIL_ROLLED
    for (int warp = 0; warp * Form::warp_rows < rows; ++warp)
      bits |= machine_.template load<std::uint32_t>(marks_of(warp));
    return bits;
  }

  Machine& machine_;
  int rows_;
  TileFetch<Form, Fused, Traits> fetch_;
  Tile tile_;
  Tile after_preview_{};
};

}  // namespace heed::detail::gpu
