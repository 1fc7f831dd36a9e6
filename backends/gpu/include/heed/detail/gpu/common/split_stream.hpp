#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/normalisers.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// The tiles of one split in decode. A tile of V is fetched only once its weights are known, and
/// then only the rows whose weight is not 0. The next tile of K is fetched with it, so a team waits
/// for memory once a tile. One buffer is enough, which leaves scratch for other teams to run
/// meanwhile.
///
/// Under a decaying bias, a row's greatest scores are near its own position. So the first tile is a
/// seed tile of those keys, which only raises the row max. The weights of a far split then come out
/// as 0, and its V is not read.
template <class Mma, class Fused, class Traits>
class SplitStream {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Layout = ScratchLayout<Mma>;
  static constexpr bool seeds_max =
      reads_key<typename Fused::score_type> && NormaliserFor<Mma, Fused, Traits>::is_softmax;
  static_assert(Mma::tile_keys <= 32);  // a key mask is one word

 public:
  HEED_DETAIL_KERNEL SplitStream(Arch& arch, const Problem& problem, const Fused& fused,
                                 const Task& task, Retry retry)
      : arch_(arch),
        rows_(task.rows),
        fetch_(arch, problem, fused, task.pairs, retry),
        tile_(fetch_.find()) {
    if (seeds_max && tile_.keys > 0 && !task.seed_keys.empty()) {
      const int keys = min(static_cast<int>(task.seed_keys.size()), int{Mma::tile_keys});
      after_seed_ = tile_;
      tile_ = {static_cast<int>(task.seed_keys.end) - keys, keys, false};
    }
    fetch_keys();
    await();
  }

  /// Whether a tile is left. If so, its K is in scratch. `advance` moves to the next.
  HEED_DETAIL_KERNEL bool next() const { return tile_.keys > 0; }

  HEED_DETAIL_KERNEL const Tile& tile() const { return tile_; }
  HEED_DETAIL_KERNEL static Address buffer() { return 0; }
  HEED_DETAIL_KERNEL bool is_seed_tile() const { return seeds_max && after_seed_.keys > 0; }

  /// Fetches this tile's V and the next tile's K. Every thread calls it; `weights` is read only if
  /// the warp `has_weights`. Returns whether any of the warp's weights is not 0.
  HEED_DETAIL_KERNEL bool advance(bool has_weights, const Real (&weights)[Mma::rows][Mma::keys]) {
    const std::uint32_t own = has_weights ? weighted_keys_in_warp(weights) : 0;
    if (arch_.lane() == 0) arch_.store(key_mask_of(arch_.warp()), own);
    arch_.barrier();  // every warp is done with this K tile and the previous V tile
    const SomeRows weighted{weighted_keys_in_team()};
    if (weighted.bits != 0)
      fetch_.values().start(tile_.first_key, tile_.keys, Layout::tile, weighted);
    tile_ = is_seed_tile() ? after_seed_ : fetch_.find();
    after_seed_ = {};
    fetch_keys();
    if (weighted.bits != 0) fetch_.values().finish(Layout::tile);
    await();
    return own != 0;
  }

 private:
  HEED_DETAIL_KERNEL void fetch_keys() {
    if (tile_.keys == 0) return;
    fetch_.keys().start(tile_.first_key, tile_.keys, 0);
    fetch_.keys().finish(0);
  }

  HEED_DETAIL_KERNEL void await() {
    Mma::await_copies(arch_);
    arch_.barrier();
  }

  HEED_DETAIL_KERNEL static Address key_mask_of(int warp) { return Layout::key_masks + 4 * warp; }

  /// A bit for each key that has weight in one of the warp's rows in use.
  HEED_DETAIL_KERNEL std::uint32_t weighted_keys_in_warp(
      const Real (&weights)[Mma::rows][Mma::keys]) {
    const int lane = arch_.lane();
    std::uint32_t bits = 0;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      std::uint32_t of_row = 0;
      HEED_DETAIL_UNROLL
      for (int i = 0; i < Mma::keys; ++i) of_row |= weights[r][i] != 0 ? 1U << Mma::key(0, i) : 0;
      bits |= arch_.warp() * Mma::warp_rows + Mma::row(lane, r) < rows_ ? of_row : 0;
    }
    bits <<= Mma::key(lane, 0);
    if constexpr (Mma::on_matrix_cores) {
      HEED_DETAIL_UNROLL
      for (int distance = 1; distance < hardware_lanes<Mma>; distance *= 2)
        bits |= arch_.shuffle_xor(bits, distance);
    }
    return bits;
  }

  /// The union of the warps' key masks, or 0 in a thread that copies nothing.
  HEED_DETAIL_KERNEL std::uint32_t weighted_keys_in_team() const {
    const int rows = ChunkLayout<Mma>::takes_part(arch_) ? rows_ : 0;
    std::uint32_t bits = 0;
    HEED_DETAIL_ROLLED
    for (int warp = 0; warp * Mma::warp_rows < rows; ++warp)
      bits |= arch_.template load<std::uint32_t>(key_mask_of(warp));
    return bits;
  }

  Arch& arch_;
  int rows_;
  TileFetch<Mma, Fused, Traits> fetch_;
  Tile tile_;
  Tile after_seed_{};
};

}  // namespace heed::detail::gpu
