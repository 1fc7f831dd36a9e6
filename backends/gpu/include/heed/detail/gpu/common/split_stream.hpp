#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// The tiles of one split in decoding. V is fetched only once the weights are known, and then just
/// the rows that have any. The next tile of K comes with it, so a team waits for memory once a
/// tile. It needs one buffer, which leaves room for other teams to work meanwhile.
///
/// Under a decaying bias a row's greatest scores are near its own position. So the first tile is a
/// preview of those keys, which only raises the peaks: the weights of a far split then come out 0.
template <class Mma, class Fused, class Traits>
class SplitStream {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Layout = ScratchLayout<Mma>;
  static constexpr bool seeds_max = reads_key<typename Fused::score_type> && !Traits::pointwise;
  static_assert(Mma::tile_keys <= 32);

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

  /// Whether there is a tile, whose K is then in scratch. `advance` moves on from it.
  HEED_DETAIL_KERNEL bool next() const { return tile_.keys > 0; }

  HEED_DETAIL_KERNEL const Tile& tile() const { return tile_; }
  HEED_DETAIL_KERNEL static Address buffer() { return 0; }
  HEED_DETAIL_KERNEL bool is_seed_tile() const { return seeds_max && after_seed_.keys > 0; }

  /// Brings this tile's V and the next one's K. Every thread calls it, with its weights if its warp
  /// `has_weights`. Returns whether any of the warp's is not 0.
  HEED_DETAIL_KERNEL bool advance(bool has_weights, const Real (&weights)[Mma::rows][Mma::keys]) {
    const std::uint32_t own = has_weights ? weighted_keys_in_warp(weights) : 0;
    if (arch_.lane() == 0) arch_.store(key_mask_of(arch_.warp()), own);
    arch_.barrier();  // all have left K, and the last tile's V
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

  /// A bit for each key that a row in use weighs.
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

  /// It is 0 for a thread that copies nothing.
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
