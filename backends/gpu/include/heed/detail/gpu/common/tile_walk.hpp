#pragma once

// The order in which a forward kernel visits a task's tiles, and which it skips.
//
// Besides the tiles that the mask rules out, prefill skips those that a decaying bias makes
// negligible. The score's bounds on the first full tile give the floor under each row's max.

#include <cstdint>

#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"
#include "heed/detail/gpu/common/weight_floor.hpp"

namespace heed::detail::gpu {

/// Under a decaying bias, a row's greatest scores are near its own position. So decode starts each
/// split with a seed tile of those keys, which only raises the row max. The weights of a far split
/// then come out as 0, and its V is not read. This returns that tile, or an empty one.
template <class Mma, class Fused, class Traits>
HEED_DETAIL_KERNEL Tile seed_tile(const Task& task) {
  constexpr bool seeds =
      Mma::role == Role::decode && reads_key<typename Fused::score_type> && !Traits::pointwise;
  const int keys = seeds ? min(static_cast<int>(task.seed_keys.size()), int{Mma::tile_keys}) : 0;
  return {static_cast<int>(task.seed_keys.end) - keys, keys, false};
}

template <class Mma, class Fused, class Traits>
class TileWalk {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  static constexpr bool skips = Mma::role == Role::prefill && may_decay<Fused, Traits>;

 public:
  HEED_DETAIL_KERNEL TileWalk(Arch& arch, const Fused& fused, const Task& task)
      : arch_(arch),
        fused_(fused),
        task_(task),
        leg_(first_leg()),
        iterator_(leg_),
        floor_(fused, task.max_product) {}

  /// A whole warp calls this. Past the last tile, it keeps returning an empty one.
  HEED_DETAIL_KERNEL Tile next() {
    if constexpr (skips) {
      return next_that_counts();
    } else {
      return iterator_.next(arch_, task_.pairs.keys, [&](Range keys) { return coverage(keys); });
    }
  }

 private:
  HEED_DETAIL_KERNEL Coverage coverage(Range keys) const {
    if constexpr (is_gathering<Mma>) {
      return task_.columns.coverage<Mma, false>(fused_.mask, task_.pairs.with_keys(keys));
    } else {
      return coverage_of<Real>(fused_.mask, task_.pairs.with_keys(keys));
    }
  }

  /// The floor should come from the tiles nearest to the queries. So the walk first goes back from
  /// the tile that holds the last query's position, and takes any later keys in a second leg.
  HEED_DETAIL_KERNEL Range first_leg() const {
    const Region& pairs = task_.pairs;
    if (!skips) return pairs.keys;
    const auto keys = static_cast<std::uint32_t>(clamped<std::int64_t>(
        pairs.query_offset + pairs.queries.end - pairs.key_offset - pairs.keys.begin, 0,
        pairs.keys.size()));
    const std::uint32_t tiles = (keys + Mma::tile_keys - 1) / Mma::tile_keys;
    return {pairs.keys.begin, min(pairs.keys.begin + tiles * Mma::tile_keys, pairs.keys.end)};
  }

  HEED_DETAIL_KERNEL Tile next_that_counts() {
    HEED_DETAIL_ROLLED
    while (true) {
      const Tile tile = iterator_.next(arch_, leg_, [&](Range keys) {
        return floor_.coverage(task_.pairs.with_keys(keys), keys.size() > Mma::tile_keys);
      });
      if (tile.keys > 0) {
        if (tile.full && floor_.may_be_set() && !floor_.is_set()) take_floor(tile);
        return tile;
      }
      if (is_last_leg_) return tile;
      is_last_leg_ = true;
      restart({first_leg().end, task_.pairs.keys.end});
    }
  }

  HEED_DETAIL_KERNEL void restart(Range keys) {
    // As 32-bit numbers, they take one register each.
    leg_ = {static_cast<std::int32_t>(keys.begin), static_cast<std::int32_t>(keys.end)};
    iterator_ = TileIterator<Mma>(leg_);
  }

  /// The iterator has already judged the next tiles without a floor, so it starts again from there.
  HEED_DETAIL_KERNEL void take_floor(const Tile& tile) {
    const Interval<Real> scores =
        floor_.score_bounds(task_.pairs.with_keys({tile.first_key, tile.first_key + tile.keys}));
    if (!scores.irregular) floor_.set(scores.lo);
    if (floor_.is_set()) restart({leg_.begin, tile.first_key});
  }

  Arch& arch_;
  const Fused& fused_;
  const Task& task_;
  Range leg_;
  TileIterator<Mma> iterator_;
  WeightFloor<Mma, Fused> floor_;
  bool is_last_leg_ = false;
};

}  // namespace heed::detail::gpu
