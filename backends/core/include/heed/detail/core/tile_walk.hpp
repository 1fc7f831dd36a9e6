#pragma once

// Sparsity from the mask itself: its bounds say which tiles to skip, and which need no masking.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/bounds.hpp"

namespace heed::detail {

/// What bounds prove of a mask over a region. `empty` keeps no pair, `full` keeps all, and
/// `partial` means that the bounds cannot tell.
enum class Coverage { empty, partial, full };

HEED_DETAIL_FUNCTION Coverage coverage_from(Interval<bool> kept) {
  if (kept.lo) return Coverage::full;
  return kept.hi ? Coverage::partial : Coverage::empty;
}

template <class Real, class Mask>
HEED_DETAIL_FUNCTION Coverage coverage_of(const Mask& mask, const Region& region) {
  return coverage_from(bounds_of(mask, region.box<Real>()));
}

/// A tile's keys, and what is known of the mask on it. Past the last tile, it is empty.
struct KeyTile {
  Range keys;
  Coverage coverage = Coverage::empty;

  HEED_DETAIL_FUNCTION explicit operator bool() const { return coverage != Coverage::empty; }
};

enum class KeyOrder { descending, ascending };

/// Cuts keys into tiles, and walks over those that are not empty. By default it goes from the last
/// keys to the first, since a decaying bias gives the latest keys the greatest scores, and an early
/// row max saves rescaling.
///
/// It asks about runs of tiles, halving a run that is undecided and doubling after one that is not,
/// so a stretch that is empty or full costs the logarithm of its length.
template <KeyOrder Way = KeyOrder::descending>
class KeptTiles {
 public:
  HEED_DETAIL_FUNCTION KeptTiles(Range keys, std::int64_t tile_keys)
      : keys_(keys),
        tile_keys_(tile_keys),
        tile_(static_cast<std::uint32_t>((keys.size() + tile_keys - 1) / tile_keys)),
        run_begin_(tile_),
        run_length_(tile_) {}

  /// `coverage_in` takes a Range of keys.
  HEED_DETAIL_FOR_EITHER_SIDE
  template <class CoverageIn>
  HEED_DETAIL_FUNCTION KeyTile next(const CoverageIn& coverage_in) {
    while (tile_ == run_begin_) {
      if (tile_ == 0) return {};
      run_length_ = min(run_length_, tile_);
      coverage_ = coverage_in(keys_of(tile_ - run_length_, tile_));
      if (coverage_ == Coverage::partial && run_length_ > 1) {
        run_length_ /= 2;
        continue;
      }
      run_begin_ -= run_length_;
      run_length_ *= 2;
      if (coverage_ == Coverage::empty) tile_ = run_begin_;
    }
    --tile_;
    return {keys_of(tile_, tile_ + 1), coverage_};
  }

 private:
  HEED_DETAIL_FUNCTION Range keys_of(std::uint32_t first, std::uint32_t end) const {
    Range tiles{first, end};
    if constexpr (Way == KeyOrder::ascending) {
      const std::int64_t count = (keys_.size() + tile_keys_ - 1) / tile_keys_;
      tiles = {count - end, count - first};
    }
    return {keys_.begin + tiles.begin * tile_keys_,
            min(keys_.begin + tiles.end * tile_keys_, keys_.end)};
  }

  Range keys_;
  std::int64_t tile_keys_;
  std::uint32_t tile_;       ///< how many tiles are still to come
  std::uint32_t run_begin_;  ///< from here to `tile_`, the tiles have `coverage_`
  std::uint32_t run_length_;
  Coverage coverage_ = Coverage::empty;
};

}  // namespace heed::detail
