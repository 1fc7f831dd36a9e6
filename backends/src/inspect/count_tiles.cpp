#include <algorithm>
#include <cmath>
#include <cstdint>

#include "heed/dsl/checks.hpp"
#include "heed/inspect/survey.hpp"
#include "inspect/census.hpp"
#include "inspect/scatter.hpp"

namespace heed::detail {
namespace {

/// Adds the tiles of one row of them, by the kernels' own walk.
void count_strip(Census& census, const Region& strip, std::int64_t tile_keys, TileCounts& counts) {
  // A run that is decided is counted at once, and the walk is told to pass over it.
  const auto undecided = [&](Range keys) {
    const Region run = strip.with_keys(keys);
    const Coverage coverage = census.class_of(run);
    if (coverage == Coverage::partial) return coverage;
    (coverage == Coverage::full ? counts.full : counts.empty) += parts_in(keys.size(), tile_keys);
    if (coverage == Coverage::full) counts.kept_pairs += area_of(run);
    return Coverage::empty;
  };
  KeptTiles<Heading::forward> tiles(strip.keys, tile_keys);
  while (const KeyTile next = tiles.next(undecided)) {
    const Region tile = strip.with_keys(next.keys);
    const std::int64_t kept = census.kept(tile);
    ++counts.partial;
    counts.kept_pairs += kept;
    if (kept == area_of(tile)) ++counts.solid;
    if (kept == 0 && counts.hollow++ == 0) counts.first_hollow = tile;
  }
  counts.pairs += area_of(strip);
}

/// From the counts of some pairs to those of `pairs`, in `tiles` tiles.
void scale_up(TileCounts& counts, std::int64_t tiles, std::int64_t pairs) {
  const auto scaled = [](std::int64_t count, std::int64_t from, std::int64_t to) {
    return static_cast<std::int64_t>(Int128{count} * to / from);
  };
  const std::int64_t seen = counts.tiles();
  for (std::int64_t* count :
       {&counts.empty, &counts.partial, &counts.full, &counts.hollow, &counts.solid}) {
    *count = scaled(*count, seen, tiles);
  }
  *std::max({&counts.empty, &counts.partial, &counts.full},
            [](const auto* a, const auto* b) { return *a < *b; }) += tiles - counts.tiles();
  counts.kept_pairs = scaled(counts.kept_pairs, counts.pairs, pairs);
  counts.pairs = pairs;
}

}  // namespace

TileCounts count_tiles(const Survey& survey, std::int64_t budget) {
  const Problem& problem = survey.problem;
  const Tiling& tiling = survey.tiling;
  std::int64_t tiles = 0;
  Int128 pairs = 0;
  for_each_region(problem, true, [&](const Region& region) {
    const std::int64_t heads = region.batches.size() * region.heads.size();
    pairs += Int128{heads} * area_of(region);
    if (pairs > highest<std::int64_t>) fail("Scores", {"there are 2^63 pairs or more to count"});
    tiles += heads * parts_in(region.queries.size(), tiling.queries) *
             parts_in(region.keys.size(), tiling.keys);
  });
  if (pairs == 0) return {};

  // Heads or items that are all alike are counted once.
  const std::int64_t items = survey.varies_by_item ? problem.batches() : 1;
  const std::int64_t heads = survey.varies_by_head ? problem.heads() : 1;
  const std::int64_t blocks = parts_in(problem.queries(), tiling.queries);
  const std::int64_t strips = items * heads * blocks;
  constexpr std::int64_t least_sample = 8;
  const Scatter order(strips);
  Census census(survey);
  TileCounts counts;
  std::int64_t sampled = 0;
  for (std::int64_t turn = 0; turn < strips && counts.exact; ++turn) {
    const std::int64_t index = order[turn];
    Region strip = problem.item(index / blocks / heads, index / blocks % heads);
    const std::int64_t first = index % blocks * tiling.queries;
    strip.queries = {first, std::min(first + tiling.queries, strip.queries.end)};
    if (strip.empty()) continue;
    counts.exact = sampled++ < least_sample || census.work() < budget;
    if (counts.exact) count_strip(census, strip, tiling.keys, counts);
  }
  scale_up(counts, tiles, static_cast<std::int64_t>(pairs));
  return counts;
}

}  // namespace heed::detail
