#pragma once

// Matrix cores of gfx90a, gfx942 and gfx950: MFMA 16x16x16, on wavefronts of 64 lanes.

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/staged_copy.hpp"
#include "heed/detail/gpu/common/warp_mma.hpp"

namespace heed::detail::gpu {

/// MMA traits: see common/contracts.hpp.
///
/// Both products are computed transposed, with the queries as columns. Lane l then holds query
/// l % 16 and the four keys or features from 4 (l / 16), in operands and results alike, so weights
/// need no shuffle between the two products. A tile's rows are padded by 8 bytes, so that the 16
/// rows read together cover all 32 banks.
template <class Arch, class T, int HeadDim, Role For = Role::prefill>
class CdnaMma : public StagedCopy<Arch, 2>, public WarpMma<Arch, 2 * HeadDim + 8, For> {
  static constexpr int dim_blocks = slice_dim<HeadDim> / 16;
  using Fragment = Pack<T, 4>;

 public:
  using Element = T;
  using Real = float;

  /// A second row reuses each load of K and V, where there are registers for its output.
  static constexpr int rows = HeadDim <= 128 && For == Role::prefill ? 2 : 1;

  static constexpr int head_dim = slice_dim<HeadDim>;
  static constexpr int lanes = 64;
  static constexpr int warps = For == Role::decode ? 8 : 4;
  static constexpr int copying_threads = (For == Role::decode ? 1 : warps) * lanes;
  static constexpr int warp_rows = 16 * rows;
  /// Up to head dim 128, this lets two teams share a compute unit's LDS.
  static constexpr int tile_keys = HeadDim == 64 ? 32 : 16;
  /// Asking for two resident wavefronts also keeps MFMA's sums out of the accumulator registers.
  static constexpr int min_blocks_per_sm = 2;
  static constexpr bool on_matrix_cores = true;
  using WarpMma<Arch, 2 * HeadDim + 8, For>::pitch;

  static constexpr int keys = tile_keys / 4;
  static constexpr int features = head_dim / 4;
  static constexpr int adjacent_features = 4;

  HEED_DETAIL_KERNEL static int row(int lane, int r) { return lane % 16 + 16 * r; }
  HEED_DETAIL_KERNEL static int key(int lane, int i) {
    return 4 * (lane / 16) + i % 4 + 16 * (i / 4);
  }
  HEED_DETAIL_KERNEL static int feature(int lane, int f) { return key(lane, f); }
  HEED_DETAIL_KERNEL static bool writes_scores(int) { return true; }

  struct Queries {
    Fragment fragments[rows][dim_blocks];
  };

  HEED_DETAIL_KERNEL static void load_queries(Arch& arch, Address first_row, Queries& q) {
    const Address mine = along_row(arch, first_row);
    HEED_DETAIL_UNROLL
    for (int n = 0; n < rows * dim_blocks; ++n) {
      q.fragments[n / dim_blocks][n % dim_blocks] =
          arch.template load<Fragment>(mine + block_offset(n / dim_blocks, n % dim_blocks));
    }
  }

  HEED_DETAIL_KERNEL static void score(Arch& arch, const Queries& q, Address tile,
                                       float (&s)[rows][keys]) {
    const Address mine = along_row(arch, tile);
    HEED_DETAIL_UNROLL
    for (int n = 0; n < rows * keys; ++n) s[n / keys][n % keys] = 0;
    HEED_DETAIL_UNROLL
    for (int dim_block = 0; dim_block < dim_blocks; ++dim_block) {
      HEED_DETAIL_UNROLL
      for (int block = 0; block < tile_keys / 16; ++block) {
        const auto k = arch.template load<Fragment>(mine + block_offset(block, dim_block));
        HEED_DETAIL_UNROLL
        for (int r = 0; r < rows; ++r) arch.mfma(k, q.fragments[r][dim_block], &s[r][4 * block]);
      }
    }
  }

  HEED_DETAIL_KERNEL static void accumulate(Arch& arch, const float (&weights)[rows][keys],
                                            Address tile, float (&out)[rows][features]) {
    const Address mine = down_column(arch, tile);
    HEED_DETAIL_UNROLL
    for (int block = 0; block < tile_keys / 16; ++block) {
      Fragment p[rows];
      HEED_DETAIL_UNROLL
      for (int n = 0; n < 4 * rows; ++n)
        p[n / 4].values[n % 4] = T(weights[n / 4][4 * block + n % 4]);
      HEED_DETAIL_UNROLL
      for (int dim_block = 0; dim_block < dim_blocks; ++dim_block) {
        Fragment v;
        HEED_DETAIL_UNROLL
        for (int i = 0; i < 4; ++i)
          v.values[i] = arch.template load<T>(mine + block_offset(block, dim_block) + i * pitch);
        HEED_DETAIL_UNROLL
        for (int r = 0; r < rows; ++r) arch.mfma(v, p[r], &out[r][4 * dim_block]);
      }
    }
  }

  template <class Value, class Combine>
  HEED_DETAIL_KERNEL static Value across_row(Arch& arch, Value x, const Combine& combine) {
    x = combine(x, arch.shuffle_xor(x, 16));
    return combine(x, arch.shuffle_xor(x, 32));
  }

  HEED_DETAIL_KERNEL static bool any(Arch& arch, bool condition) { return arch.any(condition); }

  HEED_DETAIL_KERNEL static bool any_in_mma_warps(Arch& arch, bool condition) {
    return any(arch, condition);
  }

 private:
  // A lane's part of a 16 by 16 block lies along a row of the tile, or for the transposed block,
  // down a column. The lane's base address is opaque, so each load's constant offset is folded into
  // its instruction.

  HEED_DETAIL_KERNEL static Address along_row(Arch& arch, Address tile) {
    return opaque(tile + row(arch.lane(), 0) * pitch + 2 * feature(arch.lane(), 0));
  }

  HEED_DETAIL_KERNEL static Address down_column(Arch& arch, Address tile) {
    return opaque(tile + key(arch.lane(), 0) * pitch + 2 * row(arch.lane(), 0));
  }

  HEED_DETAIL_KERNEL static Address block_offset(int down, int across) {
    return 16 * down * pitch + 32 * across;
  }
};

}  // namespace heed::detail::gpu
