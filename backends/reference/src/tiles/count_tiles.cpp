// Counts a mask's tiles a row of tiles at a time, in an order that makes any prefix a fair sample.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/reference/tiles/statistics.hpp"
#include "reference/src/golden_ratio_order.hpp"
#include "reference/src/tiles/pair_counter.hpp"

namespace heed::detail {
namespace {

constexpr std::array tile_tallies{&TileCounts::empty, &TileCounts::partial, &TileCounts::full,
                                  &TileCounts::partial_but_empty, &TileCounts::partial_but_full};

void add(TileCounts& counts, const TileCounts& more) {
  if (more.partial > 0 &&
      (counts.partial == 0 || (counts.partial_but_empty == 0 && more.partial_but_empty > 0))) {
    counts.partial_example = more.partial_example;
  }
  for (const auto tally : tile_tallies) counts.*tally += more.*tally;
  counts.pairs += more.pairs;
  counts.kept_pairs += more.kept_pairs;
  counts.exact = counts.exact && more.exact;
}

/// Scales the counts of a sample up to a total of `tiles` tiles and `pairs` pairs. The largest
/// class takes the remainder of the rounding.
TileCounts scaled_up(TileCounts counts, std::int64_t tiles, std::int64_t pairs) {
  const auto scaled = [](std::int64_t count, std::int64_t from, std::int64_t to) {
    return static_cast<std::int64_t>(Int128{count} * to / from);
  };
  const std::int64_t seen = counts.tiles();
  for (const auto tally : tile_tallies) counts.*tally = scaled(counts.*tally, seen, tiles);
  *std::max({&counts.empty, &counts.partial, &counts.full},
            [](const auto* a, const auto* b) { return *a < *b; }) += tiles - counts.tiles();
  counts.kept_pairs = scaled(counts.kept_pairs, counts.pairs, pairs);
  counts.pairs = pairs;
  return counts;
}

/// Counts a row of tiles with the kernels' own tile iterator. Returns nothing if that takes more
/// work than `budget`.
std::optional<TileCounts> count_tile_row(PairCounter& counter, const Region& tile_row,
                                         std::int64_t tile_keys,
                                         std::int64_t budget = highest<std::int64_t>) {
  const std::int64_t start = counter.work();
  TileCounts counts;
  // A run that is decided is counted at once, and the walk is told to pass over it.
  const auto undecided = [&](Range keys) {
    const Region run = tile_row.with_keys(keys);
    const Coverage coverage = counter.class_of(run);
    if (coverage == Coverage::partial) return coverage;
    (coverage == Coverage::full ? counts.full : counts.empty) += divide_up(keys.size(), tile_keys);
    if (coverage == Coverage::full) counts.kept_pairs += area_of(run);
    return Coverage::empty;
  };
  KeptTiles<KeyOrder::ascending> tiles(tile_row.keys, tile_keys);
  while (const KeyTile next = tiles.next(undecided)) {
    if (counter.work() - start > budget) return {};
    const Region tile = tile_row.with_keys(next.keys);
    const std::int64_t kept = counter.kept(tile);
    add(counts, {.partial = 1,
                 .partial_but_empty = kept == 0,
                 .partial_but_full = kept == area_of(tile),
                 .kept_pairs = kept,
                 .partial_example = tile});
  }
  counts.pairs = area_of(tile_row);
  return counts;
}

/// Estimates a row of tiles from a few of them, which differ from one `turn` to the next.
TileCounts sample_tile_row(PairCounter& counter, const Region& tile_row, std::int64_t tile_keys,
                           std::int64_t turn) {
  constexpr std::int64_t sampled_tiles = 16;
  const std::int64_t tiles = divide_up(tile_row.keys.size(), tile_keys);
  const GoldenRatioOrder order(tiles);
  TileCounts counts;
  counts.exact = false;
  for (std::int64_t n = 0; n < std::min(sampled_tiles, tiles); ++n) {
    const std::int64_t first = tile_row.keys.begin + order[turn * sampled_tiles + n] * tile_keys;
    const Region tile = tile_row.with_keys({first, std::min(first + tile_keys, tile_row.keys.end)});
    add(counts, count_tile_row(counter, tile, tile_keys).value_or(TileCounts{}));
  }
  return scaled_up(counts, tiles, area_of(tile_row));
}

}  // namespace

TileCounts count_tiles(const TiledMask& tiled_mask, std::int64_t budget) {
  const Problem& problem = tiled_mask.problem;
  const Tiling& tiling = tiled_mask.tiling;
  std::int64_t tiles = 0;
  Int128 pairs = 0;
  for_each_region(problem, true, [&](const Region& region) {
    const std::int64_t sequences = std::min(region.batches.end, tiled_mask.batches.end) -
                                   std::max(region.batches.begin, tiled_mask.batches.begin);
    const std::int64_t heads = std::max<std::int64_t>(sequences, 0) * tiled_mask.heads.size();
    pairs += Int128{heads} * area_of(region);
    if (pairs > highest<std::int64_t>) fail("Scores", {"there are 2^63 pairs or more to count"});
    tiles += heads * divide_up(region.queries.size(), tiling.queries) *
             divide_up(region.keys.size(), tiling.keys);
  });
  if (pairs == 0) return {};

  // If the mask is the same for all heads, or for all sequences, only one is counted.
  const std::int64_t sequences = tiled_mask.varies_by_sequence ? tiled_mask.batches.size() : 1;
  const std::int64_t heads = tiled_mask.varies_by_head ? tiled_mask.heads.size() : 1;
  const std::int64_t blocks = divide_up(problem.queries(), tiling.queries);
  const std::int64_t tile_rows = sequences * heads * blocks;
  const GoldenRatioOrder order(tile_rows);
  PairCounter counter(tiled_mask);
  TileCounts counts;
  // Once one row of tiles takes more than its share of the budget, all later rows are sampled, so
  // that the estimate draws on at least this many rows.
  constexpr std::int64_t least_tile_rows = 32;
  bool samples_tile_rows = false;
  for (std::int64_t turn = 0; turn < tile_rows; ++turn) {
    const std::int64_t index = order[turn];
    Region tile_row = problem.sequence(tiled_mask.batches.begin + index / blocks / heads,
                                       tiled_mask.heads.begin + index / blocks % heads);
    const std::int64_t first = tile_row.queries.begin + index % blocks * tiling.queries;
    tile_row.queries = {first, std::min(first + tiling.queries, tile_row.queries.end)};
    if (tile_row.empty()) continue;
    if (counter.work() > budget) {
      counts.exact = false;
      break;
    }
    const auto whole = samples_tile_rows ? std::nullopt
                                         : count_tile_row(counter, tile_row, tiling.keys,
                                                          budget / least_tile_rows);
    samples_tile_rows = !whole;
    add(counts, whole ? *whole : sample_tile_row(counter, tile_row, tiling.keys, turn));
  }
  return scaled_up(counts, tiles, static_cast<std::int64_t>(pairs));
}

}  // namespace heed::detail
