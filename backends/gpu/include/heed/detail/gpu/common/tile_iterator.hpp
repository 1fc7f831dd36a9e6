#pragma once

// Iterators over the tiles that a mask's bounds do not rule out, from the last keys to the first.

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

struct Tile {
  int first_key;
  int keys;   ///< 0 past the last tile
  bool full;  ///< whether bounds prove that the mask keeps every pair
};

/// Every lane runs core's KeptTiles, as a CPU thread does.
template <class Mma>
class SerialTileIterator {
 public:
  HEED_DETAIL_KERNEL explicit SerialTileIterator(Range keys) : tiles_(keys, Mma::tile_keys) {}

  /// `coverage_in` takes a Range of keys.
  template <class CoverageIn>
  HEED_DETAIL_KERNEL Tile next(typename Mma::arch_type&, Range, const CoverageIn& coverage_in) {
    const KeyTile tile = tiles_.next(coverage_in);
    return {static_cast<int>(tile.keys.begin), static_cast<int>(tile.keys.size()),
            tile.coverage == Coverage::full};
  }

 private:
  KeptTiles<> tiles_;
};

/// Each of 32 lanes bounds a different tile, and a ballot collects the results, so the latency of a
/// mask's table reads is paid once in 32 tiles. If all 32 are empty, each lane next bounds a run 32
/// times as long, so the cost of a gap is logarithmic in its length.
template <class Mma>
class BallotTileIterator {
  static constexpr int voters = 32;

 public:
  HEED_DETAIL_KERNEL explicit BallotTileIterator(Range keys)
      : unseen_(static_cast<int>((keys.size() + Mma::tile_keys - 1) / Mma::tile_keys)) {}

  template <class CoverageIn>
  HEED_DETAIL_KERNEL Tile next(typename Mma::arch_type& arch, Range keys,
                               const CoverageIn& coverage_in) {
    const auto keys_of = [&](std::int64_t first, std::int64_t end) {
      return Range{keys.begin + max<std::int64_t>(first, 0) * Mma::tile_keys,
                   min(keys.begin + end * Mma::tile_keys, keys.end)};
    };
    for (std::int64_t run = 1; kept_ == 0;) {
      if (unseen_ <= 0) return {};
      const std::int64_t end = unseen_ - opaque(arch.lane()) % voters * run;
      const Coverage mine = end > 0 ? coverage_in(keys_of(end - run, end)) : Coverage::empty;
      const std::uint32_t kept = arch.ballot(mine != Coverage::empty);
      if (kept == 0) {
        unseen_ = static_cast<int>(max<std::int64_t>(unseen_ - voters * run, 0));
        run *= voters;
      } else if (run > 1) {
        unseen_ -= static_cast<int>(lowest_bit(kept) * run);
        run /= voters;
      } else {
        kept_ = kept;
        full_ = arch.ballot(mine == Coverage::full);
        unseen_ -= voters;
      }
    }
    const int voter = lowest_bit(kept_);
    kept_ &= kept_ - 1;
    const int first =
        static_cast<int>(keys.begin) + (unseen_ + voters - 1 - voter) * Mma::tile_keys;
    return {first, min(static_cast<int>(keys.end - first), int{Mma::tile_keys}),
            (full_ >> voter & 1) != 0};
  }

 private:
  HEED_DETAIL_KERNEL static int lowest_bit(std::uint32_t bits) {
#if defined(__CUDA_ARCH__)
    return __ffs(static_cast<int>(bits)) - 1;
#else
    return __builtin_ctz(bits);
#endif
  }

  int unseen_;  ///< how many tiles no ballot has covered yet
  // A bit for each tile of the latest ballot, last tile first. `kept_` loses a bit as its tile is
  // returned.
  std::uint32_t kept_ = 0;
  std::uint32_t full_ = 0;
};

/// Plain Kokkos has no ballot.
template <class Mma>
using TileIterator =
    std::conditional_t<Mma::on_matrix_cores, BallotTileIterator<Mma>, SerialTileIterator<Mma>>;

}  // namespace heed::detail::gpu
