#pragma once

// Tile statistics: how many of a kernel's tiles a mask leaves empty, partial and full.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail {

/// The size of a kernel's tiles, which start at the first query and at the first key in use.
struct Tiling {
  std::int64_t queries = 1;
  std::int64_t keys = 1;
  bool asks_bounds = true;  ///< if not, the kernel evaluates the mask on every pair
};

/// A type-erased mask, with the problem and the tiling that it is applied to. Its functions take a
/// region of pairs in use, in one head of one sequence.
struct TiledMask {
  Problem problem;  ///< with its settings in host memory
  Range batches;    ///< the sequences to count
  Range heads;
  Tiling tiling;
  bool masks = false;
  bool varies_by_head = false;
  bool varies_by_sequence = false;
  std::int64_t pair_cost = 1;  ///< of a pair in `count_kept`, in evaluations of a mask

  FunctionRef<Coverage(const Region&)> coverage;
  FunctionRef<std::int64_t(const Region&)> count_kept;  ///< from the mask's value at each pair
};

/// Counts over the pairs in use. Tiles are classed by the mask's bounds, as the kernels class them.
struct TileCounts {
  std::int64_t empty = 0;
  std::int64_t partial = 0;
  std::int64_t full = 0;
  std::int64_t partial_but_empty = 0;  ///< partial tiles that keep no pair
  std::int64_t partial_but_full = 0;   ///< partial tiles that keep every pair
  std::int64_t pairs = 0;
  std::int64_t kept_pairs = 0;

  bool exact = true;  ///< or else all but `pairs` are scaled up from a sample of the tiles
  Region partial_example = {};  ///< a partial tile; one that keeps no pair, if any does

  std::int64_t tiles() const { return empty + partial + full; }
};

/// A `budget` for `count_tiles` that takes about a second.
inline constexpr std::int64_t interactive_budget = 1 << 27;

/// The cost is proportional to the pairs that the bounds leave undecided. After `budget`
/// evaluations of the mask, or work worth as many, the rest is estimated from the tiles seen.
TileCounts count_tiles(const TiledMask& tiled_mask, std::int64_t budget = highest<std::int64_t>);

}  // namespace heed::detail
