// Fills the cells of a picture, at a cost that does not grow with the pairs in each.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <utility>

#include "heed/dsl/error.hpp"
#include "reference/src/draw/picture.hpp"
#include "reference/src/number_text.hpp"
#include "reference/src/tiles/pair_counter.hpp"

namespace heed::detail {
namespace {

/// The evaluations of the mask for a picture's tile counts, and again for its cells. A picture
/// needs less precision than `explain`.
constexpr std::int64_t picture_budget = interactive_budget / 16;

/// Limits on one cell's share of that budget: enough samples for a rough shade, and no more than
/// the few shades can show.
constexpr std::int64_t least_cell_budget = 16;
constexpr std::int64_t most_cell_budget = 1 << 14;

constexpr int max_cells = 1024;  // across a panel, as DrawOptions says

Region pair_of(Region region, std::int64_t query, std::int64_t key) {
  region.queries = {query, query + 1};
  region.keys = {key, key + 1};
  return region;
}

/// Finds what each cell of a picture shows, within a budget.
class CellSampler {
 public:
  CellSampler(const TiledMask& tiled_mask, const Region& sequence)
      : tiled_mask_(tiled_mask), counter_(tiled_mask), sequence_(sequence) {}

  /// The pixel of a cell. `budget` is in evaluations of the mask.
  Pixel pixel_of(const Region& cell, BiasAt bias, std::int64_t budget) {
    if (cell.empty()) return {};
    Pixel pixel{.in_use = true, .tiles = tiles_of(cell)};
    const auto area = static_cast<double>(area_of(cell));
    pixel.kept = kept_in(cell, counter_.coverage(cell), budget) / area;
    // A random sample may miss a thin line of kept pairs, which bisecting by bounds finds.
    const Region middle = pair_of(cell, cell.queries.begin + cell.queries.size() / 2,
                                  cell.keys.begin + cell.keys.size() / 2);
    int probes = most_probes;
    const auto kept = counter_.kept(middle) > 0 ? middle : find_kept(cell, probes);
    if (kept) pixel.kept = std::max(pixel.kept, 1 / area);
    const Region& at = kept ? *kept : middle;
    if (bias && pixel.kept > 0) pixel.bias = bias(sequence_, at.queries.begin, at.keys.begin);
    return pixel;
  }

 private:
  /// The most bounds that one search evaluates. That is enough to bisect a cell of 2^62 pairs down
  /// to one.
  static constexpr int most_probes = 256;

  /// The kept pairs of a region, exactly if the budget allows. Otherwise the region is bisected,
  /// and what the bounds leave undecided is sampled.
  double kept_in(const Region& region, Coverage known, std::int64_t budget) {
    constexpr std::int64_t least_halved = 128;  // a smaller budget is all spent on samples
    const auto area = static_cast<double>(area_of(region));
    if (known != Coverage::partial) return known == Coverage::full ? area : 0;
    if (area_of(region) <= budget) return static_cast<double>(counter_.kept(region));
    if (budget < least_halved) return area * sampled_share(region, budget);
    const auto [first, second] = halves_of(region);
    const Coverage of_first = counter_.coverage(first);
    const Coverage of_second = counter_.coverage(second);
    if (of_first == of_second) budget /= 2;
    return kept_in(first, of_first, budget) + kept_in(second, of_second, budget);
  }

  /// The share of kept pairs in a random sample. A regular grid would alias with some periodic
  /// mask.
  double sampled_share(const Region& region, std::int64_t samples) {
    const auto pick = [&](Range range) {
      return range.begin +
             static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(range.size()));
    };
    std::int64_t kept = 0;
    for (std::int64_t n = 0; n < samples; ++n) {
      const std::int64_t query = pick(region.queries);
      kept += counter_.kept_by_values(pair_of(region, query, pick(region.keys)));
    }
    return static_cast<double>(kept) / static_cast<double>(samples);
  }

  std::optional<Region> find_kept(const Region& region, int& probes) {
    if (--probes < 0 || counter_.coverage(region) == Coverage::empty) return {};
    if (area_of(region) == 1) return counter_.kept(region) > 0 ? region : std::optional<Region>();
    const auto [first, second] = halves_of(region);
    const auto found = find_kept(first, probes);
    return found ? found : find_kept(second, probes);
  }

  /// The class of the tiles that lie mostly in a cell, or else of the tile that holds its middle.
  Coverage tiles_of(const Region& cell) {
    const auto numbers = [](Range rows, Range all, std::int64_t size) {
      const std::int64_t begin = rows.begin - all.begin;
      const std::int64_t end = rows.end - all.begin;
      const Range mostly{(begin + size / 2) / size,
                         rows.end == all.end ? divide_up(end, size) : (end + size / 2) / size};
      const std::int64_t middle = (begin + end - 1) / 2 / size;
      return rows.size() < size || mostly.empty() ? Range{middle, middle + 1} : mostly;
    };
    Region tiles = cell;
    tiles.queries = numbers(cell.queries, sequence_.queries, tiled_mask_.tiling.queries);
    tiles.keys = numbers(cell.keys, sequence_.keys, tiled_mask_.tiling.keys);
    int probes = most_probes;
    return costliest(tiles, probes);
  }

  /// The costliest class in a block of tiles: partial, then full, then empty. The ranges of `tiles`
  /// count tiles, and not rows.
  Coverage costliest(const Region& tiles, int& probes) {
    const auto rows = [](Range numbers, Range all, std::int64_t size) {
      return Range{all.begin + numbers.begin * size,
                   std::min(all.begin + numbers.end * size, all.end)};
    };
    Region pairs = tiles.with_keys(rows(tiles.keys, sequence_.keys, tiled_mask_.tiling.keys));
    pairs.queries = rows(tiles.queries, sequence_.queries, tiled_mask_.tiling.queries);
    const Coverage known = counter_.class_of(pairs);
    if (known != Coverage::partial || area_of(tiles) == 1 || --probes < 0) return known;
    const auto [first, second] = halves_of(tiles);
    const Coverage of_first = costliest(first, probes);
    if (of_first == Coverage::partial) return of_first;
    const Coverage of_second = costliest(second, probes);
    return of_second == Coverage::empty ? of_first : of_second;
  }

  const TiledMask& tiled_mask_;
  PairCounter counter_;
  const Region& sequence_;
  std::mt19937_64 random_;  // its sequence is the same everywhere, and so is the picture
};

/// The rows in use of cell `index`, when `length` rows are cut into `cells` cells.
Range cell_rows(std::int64_t length, int index, int cells, Range in_use) {
  return {std::max(length * index / cells, in_use.begin),
          std::min(length * (index + 1) / cells, in_use.end)};
}

}  // namespace

Picture rasterise(const TiledMask& tiled_mask, BiasAt bias, int most_rows, int most_columns) {
  const Problem& problem = tiled_mask.problem;
  const Region sequence = problem.sequence(tiled_mask.batches.begin, tiled_mask.heads.begin);
  Picture picture;
  picture.queries = problem.queries();
  picture.keys = problem.keys();
  picture.rows = static_cast<int>(std::min<std::int64_t>(picture.queries, most_rows));
  picture.columns = static_cast<int>(std::min<std::int64_t>(picture.keys, most_columns));
  picture.has_bias = static_cast<bool>(bias);
  picture.tiling = tiled_mask.tiling;
  picture.counts = count_tiles(tiled_mask, picture_budget);
  picture.caption = concatenate({counted(picture.queries, "query", "queries"), " down, ",
                                 counted(picture.keys, "key"), " across; batch item ",
                                 sequence.batches.begin, ", head ", sequence.heads.begin});

  std::vector<Region> cells;
  std::int64_t undecided_cells = 1;
  for (int row = 0; row < picture.rows; ++row) {
    for (int column = 0; column < picture.columns; ++column) {
      Region& cell = cells.emplace_back(
          sequence.with_keys(cell_rows(picture.keys, column, picture.columns, sequence.keys)));
      cell.queries = cell_rows(picture.queries, row, picture.rows, sequence.queries);
      if (!cell.empty() && tiled_mask.coverage(cell) == Coverage::partial) ++undecided_cells;
    }
  }
  const std::int64_t budget = std::clamp<std::int64_t>(
      picture_budget / tiled_mask.pair_cost / undecided_cells, least_cell_budget, most_cell_budget);
  CellSampler sampler(tiled_mask, sequence);
  for (const Region& cell : cells) {
    const Pixel& pixel = picture.pixels.emplace_back(sampler.pixel_of(cell, bias, budget));
    if (pixel.kept > 0 && std::isfinite(pixel.bias))
      picture.bias = hull(picture.bias, Interval<double>::exactly(pixel.bias));
  }
  return picture;
}

std::string render(const TiledMask& tiled_mask, BiasAt bias, const DrawOptions& options,
                   PictureFormat format) {
  const auto expect = [](const char* name, std::int64_t index, std::int64_t end, const char* what) {
    if (index < 0 || index >= end)
      fail("draw", {name, " is ", index, ", expected at least 0 and less than ", end, what});
    return Range{index, index + 1};
  };
  if (options.tokens != 0) {
    fail("draw", {"tokens is ", options.tokens, ", expected 0, as Scores gives the lengths"});
  }
  expect("cells", options.cells, max_cells + 1, "");
  TiledMask one = tiled_mask;
  one.batches =
      expect("batch", options.batch, tiled_mask.problem.batches(), ", the number of batch items");
  one.heads = expect("head", options.head, tiled_mask.problem.heads(), ", the number of heads");
  if (format == PictureFormat::svg) {
    const int cells = options.cells > 0 ? options.cells : 64;
    return svg_text(rasterise(one, bias, cells, cells));
  }
  // The panels fill 80 columns, and a character is twice as tall as it is wide.
  const int width = options.cells > 0 ? options.cells : bias ? 24 : 32;
  return terminal_text(rasterise(one, bias, (width + 1) / 2, width), width);
}

DummyShape dummy_shape(const std::vector<const TableInfo*>& tables, const DrawOptions& options) {
  const std::int64_t tokens = checked_count("draw", "tokens", options.tokens, 0);
  DummyShape shape{checked_count("draw", "batch", options.batch, 0) + std::int64_t{1},
                   checked_count("draw", "head", options.head, 0) + std::int64_t{1}, tokens, tokens,
                   0};
  for (const TableInfo* table : tables) {
    for (int axis = 0; axis < 4; ++axis) {
      if (table->is_broadcast(axis)) continue;
      const std::int64_t extent = table->array.extent[axis];
      const TableAxis matches = table->axes[axis];
      if (matches == TableAxis::batches) shape.batches = extent;
      if (matches == TableAxis::heads || matches == TableAxis::heads_or_kv_heads)
        shape.heads = extent;
      if (matches == TableAxis::queries && tokens == 0) shape.queries = extent;
      if (matches == TableAxis::keys && tokens == 0) shape.keys = extent;
      if (matches == TableAxis::key_features) shape.head_dim = extent;
    }
  }
  if (shape.queries == 0 || shape.keys == 0) {
    fail("draw",
         {"tokens is 0, expected a length for stages that have no Scores, as in {.tokens = 4096}"});
  }
  return shape;
}

}  // namespace heed::detail
