#pragma once

// Counts the pairs that a mask keeps: from its bounds where they decide, and by evaluating it
// elsewhere.

#include <cstdint>
#include <utility>

#include "heed/detail/reference/tiles/statistics.hpp"

namespace heed::detail {

inline std::int64_t area_of(const Region& region) {
  return region.empty() ? 0 : region.queries.size() * region.keys.size();
}

/// The two halves of a region, cut across its longer side.
inline std::pair<Region, Region> halves_of(const Region& region) {
  const auto axis = region.queries.size() > region.keys.size() ? &Region::queries : &Region::keys;
  Region first = region;
  Region second = region;
  (first.*axis).end = (second.*axis).begin = (region.*axis).begin + (region.*axis).size() / 2;
  return {first, second};
}

class PairCounter {
 public:
  explicit PairCounter(const TiledMask& tiled_mask) : tiled_mask_(tiled_mask) {}

  /// The work so far, in evaluations of the mask.
  std::int64_t work() const { return work_; }

  /// A region's coverage by the mask's bounds, whether or not the kernel uses them.
  Coverage coverage(const Region& region) {
    constexpr std::int64_t cost_of_bounds = 16;  // a rough figure, in evaluations of the mask
    work_ += cost_of_bounds;
    return tiled_mask_.coverage(region);
  }

  /// A region's coverage as the kernel sees it: partial, if it has a mask and does not use bounds.
  Coverage class_of(const Region& tiles) {
    return tiled_mask_.tiling.asks_bounds || !tiled_mask_.masks ? coverage(tiles)
                                                                : Coverage::partial;
  }

  std::int64_t kept_by_values(const Region& region) {
    work_ += area_of(region) * tiled_mask_.pair_cost;
    return tiled_mask_.count_kept(region);
  }

  /// The kept pairs of a region. An undecided region is bisected until it has at most `few_pairs`,
  /// where evaluating the mask costs about as much as further bounds would.
  std::int64_t kept(const Region& region) {
    constexpr std::int64_t few_pairs = 256;
    const Coverage known = coverage(region);
    if (known != Coverage::partial) return known == Coverage::full ? area_of(region) : 0;
    if (area_of(region) <= few_pairs) return kept_by_values(region);
    const auto [first, second] = halves_of(region);
    return kept(first) + kept(second);
  }

 private:
  const TiledMask& tiled_mask_;
  std::int64_t work_ = 0;
};

}  // namespace heed::detail
