#pragma once

// The order in which a task's blocks of queries visit the tiles of keys.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/scratch.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

inline constexpr std::int64_t max_blocks = max_lanes<Lanes::queries> / max_block_rows;

/// A run of query rows of one head, with all its keys, cut into blocks of `block_rows`.
struct Task {
  Region pairs;
  std::int64_t block_rows = 1;

  std::int64_t blocks() const { return divide_up(pairs.queries.size(), block_rows); }

  Range queries_of(Range blocks) const {
    return {pairs.queries.begin + blocks.begin * block_rows,
            std::min(pairs.queries.begin + blocks.end * block_rows, pairs.queries.end)};
  }

  /// The pairs of some of its blocks with some keys.
  Region region_of(Range blocks, Range keys) const {
    Region region = pairs.with_keys(keys);
    region.queries = queries_of(blocks);
    return region;
  }
  Region block(std::int64_t number) const { return region_of({number, number + 1}, pairs.keys); }
};

/// A tile of keys, and the blocks that visit it together. It is empty after the last tile.
struct TileVisit : KeyTile {
  Range blocks;
};

/// Iterates over the tiles that the mask's bounds do not rule out. Each block goes backward from
/// its turning point to the first key, and then forward from that point. If `outward`, the point is
/// just past the block's own position, so that under a decaying bias the block sees its greatest
/// scores first. Otherwise it is the end of the keys. The point depends on the block alone, not on
/// the task, so no bit depends on the number of threads.
class TileIterator {
 public:
  TileIterator(const Task& task, std::int64_t tile_keys, bool outward)
      : blocks_(task.blocks()),
        turns_(turning_points(task, tile_keys, outward)),
        descending_({task.pairs.keys.begin, turn(blocks_ - 1)}, tile_keys),
        ascending_({turn(0), task.pairs.keys.end}, tile_keys) {}

  /// `coverage_in(blocks, keys)` gives the Coverage of a Range of blocks with a Range of keys.
  template <class CoverageIn>
  TileVisit next(const CoverageIn& coverage_in) {
    const auto behind = [&](Range keys) { return Range{ascending_blocks(keys.begin), blocks_}; };
    const auto ahead = [&](Range keys) { return Range{0, ascending_blocks(keys.end - 1)}; };
    if (const KeyTile tile =
            descending_.next([&](Range keys) { return coverage_in(behind(keys), keys); })) {
      return {tile, behind(tile.keys)};
    }
    const KeyTile tile =
        ascending_.next([&](Range keys) { return coverage_in(ahead(keys), keys); });
    return {tile, ahead(tile.keys)};
  }

 private:
  using Turns = std::array<std::int64_t, max_blocks>;

  static Turns turning_points(const Task& task, std::int64_t tile_keys, bool outward) {
    const Range keys = task.pairs.keys;
    Turns turns;
    turns.fill(keys.end);
    for (std::int64_t block = 0; outward && !keys.empty() && block < task.blocks(); ++block) {
      const std::int64_t past =
          task.pairs.query_offset + task.block(block).queries.end - task.pairs.key_offset;
      turns[static_cast<std::size_t>(block)] = std::min(
          keys.begin + round_up(std::max<std::int64_t>(past - keys.begin, 0), tile_keys), keys.end);
    }
    return turns;
  }

  std::int64_t turn(std::int64_t block) const { return turns_[static_cast<std::size_t>(block)]; }

  /// How many blocks visit this key in the ascending part of their walk. The others visit it in the
  /// descending part.
  std::int64_t ascending_blocks(std::int64_t key) const {
    return std::upper_bound(turns_.begin(), turns_.begin() + blocks_, key) - turns_.begin();
  }

  std::int64_t blocks_;
  Turns turns_;
  KeptTiles<KeyOrder::descending> descending_;
  KeptTiles<KeyOrder::ascending> ascending_;
};

}  // namespace heed::detail::cpu
