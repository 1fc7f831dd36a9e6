#pragma once

// Tensor cores of sm_80 and later: mma.sync m16n8k16, fed by ldmatrix from tiles that cp.async
// fills.

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/warp_mma.hpp"
#include "heed/detail/gpu/sm80/fragments.hpp"

namespace heed::detail::gpu {

/// The tile sizes. A second group of 16 rows halves the loads for each product, and fits the
/// registers only in prefill at head dim 64. With more keys in a tile, the scores would spill at
/// head dim 64, and four tiles would exceed 48 KiB at the others. The backward pass holds more
/// arrays of scores, so it drops to 16 keys sooner.
template <class Arch, class T, int HeadDim, Role For>
using WarpFragments =
    NvidiaFragments<Arch, T, slice_dim<HeadDim>, HeadDim == 64 && For == Role::prefill ? 2 : 1,
                    (HeadDim <= (For == Role::backward ? 64 : 128) ? 32 : 16)>;

/// MMA traits: see common/contracts.hpp. A tile's rows are padded by 16 bytes, so that the 8 rows
/// which ldmatrix reads together cover all 32 banks.
template <class Arch, class T, int HeadDim, Role For = Role::prefill>
class Sm80Mma : public WarpFragments<Arch, T, HeadDim, For>,
                public WarpMma<Arch, 2 * HeadDim + 16, For> {
  using Base = WarpFragments<Arch, T, HeadDim, For>;

 public:
  using Base::groups, Base::dim_blocks, Base::tile_keys, Base::rows, Base::keys, Base::features;
  using typename Base::Queries;
  using WarpMma<Arch, 2 * HeadDim + 16, For>::pitch;

  /// Decode has up to 128 stacked rows. Its smallest team is one warp, so only that warp copies.
  static constexpr int warps = For == Role::decode ? 8 : 4;
  static constexpr int copying_threads = (For == Role::decode ? 1 : warps) * Base::lanes;
  static constexpr int min_blocks_per_sm = For == Role::decode ? 1 : 2;

  HEED_DETAIL_KERNEL static void load_queries(Arch& arch, Address first_row, Queries& q) {
    const Address mine = first_row + down_then_across(arch.lane());
    HEED_DETAIL_UNROLL
    for (int n = 0; n < groups * dim_blocks; ++n) {
      arch.ldmatrix(mine + block_offset(n / dim_blocks, n % dim_blocks),
                    q.fragments[n / dim_blocks][n % dim_blocks]);
    }
  }

  HEED_DETAIL_KERNEL static void score(Arch& arch, const Queries& q, Address tile,
                                       float (&s)[rows][keys]) {
    const Address mine = tile + across_then_down(arch.lane());
    HEED_DETAIL_UNROLL
    for (int n = 0; n < rows * keys; ++n) s[n / keys][n % keys] = 0;
    HEED_DETAIL_UNROLL
    for (int dim_block = 0; dim_block < dim_blocks; ++dim_block) {
      HEED_DETAIL_UNROLL
      for (int block = 0; block < tile_keys / 16; ++block) {
        std::uint32_t k[4];
        arch.ldmatrix(mine + block_offset(block, dim_block), k);
        HEED_DETAIL_UNROLL
        for (int g = 0; g < groups; ++g) multiply(arch, q.fragments[g][dim_block], k, g, block, s);
      }
    }
  }

  HEED_DETAIL_KERNEL static void accumulate(Arch& arch, const float (&weights)[rows][keys],
                                            Address tile, float (&out)[rows][features]) {
    const Address mine = tile + down_then_across(arch.lane());
    HEED_DETAIL_UNROLL
    for (int block = 0; block < tile_keys / 16; ++block) {
      std::uint32_t p[groups][4];
      HEED_DETAIL_UNROLL
      for (int g = 0; g < groups; ++g) Base::round(weights, g, block, p[g]);
      HEED_DETAIL_UNROLL
      for (int dim_block = 0; dim_block < dim_blocks; ++dim_block) {
        std::uint32_t v[4];
        arch.ldmatrix_trans(mine + block_offset(block, dim_block), v);
        HEED_DETAIL_UNROLL
        for (int g = 0; g < groups; ++g) multiply(arch, p[g], v, g, dim_block, out);
      }
    }
  }

  HEED_DETAIL_KERNEL static bool any_in_mma_warps(Arch& arch, bool condition) {
    return arch.any(condition);
  }

  HEED_DETAIL_KERNEL static void await_copies(Arch& arch) { arch.cp_async_wait_all(); }

 private:
  /// The offset of a 16 by 16 block in a tile.
  HEED_DETAIL_KERNEL static Address block_offset(int down, int across) {
    return 16 * down * pitch + 32 * across;
  }

  // ldmatrix takes the row addresses of a block's four 8 by 8 quarters from four runs of 8 lanes.
  // These give a lane's address for the two orders of the quarters.
  HEED_DETAIL_KERNEL static Address down_then_across(int lane) {
    return lane % 16 * pitch + lane / 16 * 16;
  }
  HEED_DETAIL_KERNEL static Address across_then_down(int lane) {
    return (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 16;
  }

  /// Adds a times b to one 16 by 16 block of c, in two halves.
  template <int Columns>
  HEED_DETAIL_KERNEL static void multiply(Arch& arch, const std::uint32_t (&a)[4],
                                          const std::uint32_t (&b)[4], int down, int across,
                                          float (&c)[rows][Columns]) {
    HEED_DETAIL_UNROLL
    for (int half = 0; half < 4; half += 2) {
      float* upper = &c[2 * down][4 * across + half];
      float* lower = &c[2 * down + 1][4 * across + half];
      float sums[4] = {upper[0], upper[1], lower[0], lower[1]};
      arch.template mma<T>(a, b[half], b[half + 1], sums);
      upper[0] = sums[0];
      upper[1] = sums[1];
      lower[0] = sums[2];
      lower[1] = sums[3];
    }
  }
};

}  // namespace heed::detail::gpu
