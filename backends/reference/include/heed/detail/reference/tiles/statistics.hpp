#pragma once

// What a mask does to a kernel's tiles, as compiled code can ask it.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail {

/// A kernel's tiles start at the first query and at the first key in use.
struct Tiling {
  std::int64_t queries = 1;
  std::int64_t keys = 1;
  bool asks_bounds = true;  ///< if not, it evaluates any mask on every pair
};

/// Its functions take a region in use, of one head of one item.
struct TiledMask {
  Problem problem;  ///< with its settings in host memory
  Range batches;    ///< those to count
  Range heads;
  Tiling tiling;
  bool masks = false;
  bool varies_by_head = false;
  bool varies_by_sequence = false;
  std::int64_t pair_cost = 1;  ///< of `count_kept`, in evaluations of a mask

  FunctionRef<Coverage(const Region&)> coverage;
  FunctionRef<std::int64_t(const Region&)> count_kept;  ///< from the mask's value at each pair
};

/// Over the pairs in use. The classes are those that bounds give.
struct TileCounts {
  std::int64_t empty = 0;
  std::int64_t partial = 0;
  std::int64_t full = 0;
  std::int64_t partial_but_empty = 0;  ///< partial tiles that keep no pair after all
  std::int64_t partial_but_full = 0;   ///< partial tiles that keep every pair
  std::int64_t pairs = 0;
  std::int64_t kept_pairs = 0;

  bool exact = true;  ///< or else all but `pairs` are scaled up from a sample of the tiles
  Region partial_example = {};  ///< a partial tile, which is hollow if any is

  std::int64_t tiles() const { return empty + partial + full; }
};

/// As `budget`: what takes about a second.
inline constexpr std::int64_t interactive_budget = 1 << 27;

/// Its cost follows the pairs that bounds leave in doubt. It turns to a sample once it has done
/// `budget` evaluations of the mask, or work worth as many.
TileCounts count_tiles(const TiledMask& tiled_mask, std::int64_t budget = highest<std::int64_t>);

}  // namespace heed::detail
