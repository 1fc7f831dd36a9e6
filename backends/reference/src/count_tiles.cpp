#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/reference/survey.hpp"
#include "reference/src/census.hpp"
#include "reference/src/scatter.hpp"

namespace heed::detail {
namespace {

constexpr std::array tile_tallies{&TileCounts::empty, &TileCounts::partial, &TileCounts::full,
                                  &TileCounts::hollow, &TileCounts::solid};

void add(TileCounts& counts, const TileCounts& more) {
  if (more.partial > 0 && (counts.partial == 0 || (counts.hollow == 0 && more.hollow > 0))) {
    counts.doubtful = more.doubtful;
  }
  for (const auto tally : tile_tallies) counts.*tally += more.*tally;
  counts.pairs += more.pairs;
  counts.kept_pairs += more.kept_pairs;
  counts.exact = counts.exact && more.exact;
}

/// From the counts of some pairs to those of `pairs`, in `tiles` tiles.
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

/// Counts a row of tiles by the kernels' own walk, unless that takes more than `budget`.
std::optional<TileCounts> count_strip(Census& census, const Region& strip, std::int64_t tile_keys,
                                      std::int64_t budget = highest<std::int64_t>) {
  const std::int64_t start = census.work();
  TileCounts counts;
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
    if (census.work() - start > budget) return {};
    const Region tile = strip.with_keys(next.keys);
    const std::int64_t kept = census.kept(tile);
    add(counts, {.partial = 1,
                 .hollow = kept == 0,
                 .solid = kept == area_of(tile),
                 .kept_pairs = kept,
                 .doubtful = tile});
  }
  counts.pairs = area_of(strip);
  return counts;
}

/// Estimates a row of tiles from a few, which differ from one `turn` to the next.
TileCounts sample_strip(Census& census, const Region& strip, std::int64_t tile_keys,
                        std::int64_t turn) {
  constexpr std::int64_t few = 16;
  const std::int64_t tiles = parts_in(strip.keys.size(), tile_keys);
  const Scatter order(tiles);
  TileCounts counts;
  counts.exact = false;
  for (std::int64_t n = 0; n < std::min(few, tiles); ++n) {
    const std::int64_t first = strip.keys.begin + order[turn * few + n] * tile_keys;
    const Region tile = strip.with_keys({first, std::min(first + tile_keys, strip.keys.end)});
    add(counts, count_strip(census, tile, tile_keys).value_or(TileCounts{}));
  }
  return scaled_up(counts, tiles, area_of(strip));
}

}  // namespace

TileCounts count_tiles(const Survey& survey, std::int64_t budget) {
  const Problem& problem = survey.problem;
  const Tiling& tiling = survey.tiling;
  std::int64_t tiles = 0;
  Int128 pairs = 0;
  for_each_region(problem, true, [&](const Region& region) {
    const std::int64_t sequences = std::min(region.batches.end, survey.batches.end) -
                                   std::max(region.batches.begin, survey.batches.begin);
    const std::int64_t heads = std::max<std::int64_t>(sequences, 0) * survey.heads.size();
    pairs += Int128{heads} * area_of(region);
    if (pairs > highest<std::int64_t>) fail("Scores", {"there are 2^63 pairs or more to count"});
    tiles += heads * parts_in(region.queries.size(), tiling.queries) *
             parts_in(region.keys.size(), tiling.keys);
  });
  if (pairs == 0) return {};

  // Heads or items that are all alike are counted once.
  const std::int64_t sequences = survey.varies_by_sequence ? survey.batches.size() : 1;
  const std::int64_t heads = survey.varies_by_head ? survey.heads.size() : 1;
  const std::int64_t blocks = parts_in(problem.queries(), tiling.queries);
  const std::int64_t strips = sequences * heads * blocks;
  const Scatter order(strips);
  Census census(survey);
  TileCounts counts;
  bool strips_are_dear = false;
  for (std::int64_t turn = 0; turn < strips; ++turn) {
    const std::int64_t index = order[turn];
    Region strip = problem.sequence(survey.batches.begin + index / blocks / heads,
                                    survey.heads.begin + index / blocks % heads);
    const std::int64_t first = strip.queries.begin + index % blocks * tiling.queries;
    strip.queries = {first, std::min(first + tiling.queries, strip.queries.end)};
    if (strip.empty()) continue;
    if (census.work() > budget) {
      counts.exact = false;
      break;
    }
    const auto whole =
        strips_are_dear ? std::nullopt : count_strip(census, strip, tiling.keys, budget / 32);
    strips_are_dear = !whole;
    add(counts, whole ? *whole : sample_strip(census, strip, tiling.keys, turn));
  }
  return scaled_up(counts, tiles, static_cast<std::int64_t>(pairs));
}

}  // namespace heed::detail
