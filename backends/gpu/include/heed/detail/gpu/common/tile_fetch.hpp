#pragma once

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/distance_rows.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// Finds a task's tiles, and fills a buffer for each: K, V and the distance rows.
template <class Mma, class Fused, class Traits>
class TileFetch {
  using Arch = typename Mma::arch_type;
  using Layout = ScratchLayout<Mma>;
  static constexpr bool has_values = Traits::stop == Stop::output;

 public:
  HEED_DETAIL_KERNEL TileFetch(Arch& arch, const Problem& problem, const Fused& fused,
                               const Region& pairs, Retry retry)
      : arch_(arch),
        fused_(fused),
        pairs_(pairs),
        keys_(cache_of<Mma, Traits, Side::keys>(arch, problem, pairs)),
        values_(arch, problem, pairs, retry),
        iterator_(pairs.keys) {}

  /// The next tile that the mask's bounds do not rule out.
  HEED_DETAIL_KERNEL Tile find() {
    return iterator_.next(arch_, pairs_.keys, [&](Range keys) {
      return coverage_of<typename Mma::Real>(fused_.mask, pairs_.with_keys(keys));
    });
  }

  HEED_DETAIL_KERNEL CacheCopy<Mma, Traits>& keys() { return keys_; }
  HEED_DETAIL_KERNEL ValueCopy<Mma, Traits>& values() { return values_; }

  // TileCopy's `start` and `finish`, for everything that a buffer holds.

  HEED_DETAIL_KERNEL void start(const Tile& tile, Address buffer) {
    if constexpr (!Traits::given_scores) keys_.start(tile.first_key, tile.keys, buffer);
    if constexpr (has_values) values_.start(tile.first_key, tile.keys, buffer + Layout::tile);
    DistanceRows<Mma>(arch_, buffer).fill(fused_.score, pairs_, tile.first_key);
  }

  HEED_DETAIL_KERNEL void finish([[maybe_unused]] Address buffer) {
    if constexpr (!Traits::given_scores) keys_.finish(buffer);
    if constexpr (has_values) values_.finish(buffer + Layout::tile);
  }

 private:
  Arch& arch_;
  const Fused& fused_;
  const Region& pairs_;
  CacheCopy<Mma, Traits> keys_;
  ValueCopy<Mma, Traits> values_;
  TileIterator<Mma> iterator_;
};

}  // namespace heed::detail::gpu
