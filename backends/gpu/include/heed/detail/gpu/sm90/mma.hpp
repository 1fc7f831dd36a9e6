#pragma once

// Tensor cores of sm_90a: wgmma, with which a warpgroup of four warps multiplies its 64 rows, in
// registers, by a tile that stays in scratch.

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/sm80/fragments.hpp"

namespace heed::detail::gpu {

/// The tile sizes. At head dim 64 the softmax has as much work as the products, so a third consumer
/// warpgroup keeps the tensor cores busy, and tiles have 96 keys to free registers for it. They
/// also have 96 for a cache that is not `Plain`, whose copies need more registers.
template <class Arch, class T, int HeadDim, bool Plain>
using WarpgroupFragments = NvidiaFragments<Arch, T, HeadDim, 1, HeadDim == 128 && Plain ? 128 : 96>;

/// MMA traits: see common/contracts.hpp.
template <class Arch, class T, int HeadDim, bool Plain = true>
class Sm90Mma : public WarpgroupFragments<Arch, T, HeadDim, Plain> {
  using Base = WarpgroupFragments<Arch, T, HeadDim, Plain>;

 public:
  using arch_type = Arch;
  using Base::dim_blocks, Base::tile_keys;
  using typename Base::FragmentA, typename Base::Output, typename Base::Queries,
      typename Base::Scores;

  static constexpr Role role = Role::prefill;
  static constexpr int warps = HeadDim == 64 ? 12 : 8;
  static constexpr int mma_warps = 4;
  static constexpr int slices = 1;
  static constexpr int copying_threads = mma_warps * Base::lanes;
  static constexpr bool has_producer = true;
  /// The stages of the pipeline, within the 227 KiB of shared memory that a block may have.
  static constexpr int buffers = HeadDim == 64 ? 4 : 3;
  /// Registers for each thread of the producer and of the consumers, after setmaxnreg, which takes
  /// multiples of 8. They add up to what the team is launched with: 128 for each of 512 threads at
  /// head dim 64, and 168 for each of 384 at head dim 128.
  static constexpr int producer_registers = HeadDim == 64 ? 56 : 72;
  static constexpr int registers = HeadDim == 64 ? 152 : 216;
  static constexpr int pitch = 2 * HeadDim;

  /// wgmma's 128-byte swizzle. Eight rows of 64 features make a block of 1 KiB, in which chunk c of
  /// row r is at position c ^ r. Wider rows continue in the next block.
  HEED_DETAIL_KERNEL static Address swizzle(unsigned row, unsigned byte) {
    return row / 8 * 8 * pitch + byte / 128 * 1024 + row % 8 * 128 + (byte % 128 ^ row % 8 * 16);
  }

  HEED_DETAIL_KERNEL static void load_queries(Arch& arch, Address first_row, Queries& q) {
    const int lane = arch.lane();
    HEED_DETAIL_UNROLL
    for (int dim_block = 0; dim_block < dim_blocks; ++dim_block) {
      arch.ldmatrix(first_row + swizzle(lane % 16, 32 * dim_block + lane / 16 * 16),
                    q.fragments[0][dim_block]);
    }
  }

  HEED_DETAIL_KERNEL static void score(Arch& arch, const Queries& q, Address tile, Scores& s) {
    const std::uint64_t first = describe(arch, tile);
    // ptxas 13.0 may treat a register operand of wgmma as dead after the wait, even if the next
    // tile needs it. So wgmma gets a copy of Q, made in a way that cannot be optimised out.
    const std::uint32_t zero = arch.opaque_zero();
    FragmentA copy[dim_blocks];
    HEED_DETAIL_UNROLL
    for (int n = 0; n < 4 * dim_blocks; ++n)
      copy[n / 4][n % 4] = opaque(q.fragments[0][n / 4][n % 4] + zero);
    arch.wgmma_fence(s);
    HEED_DETAIL_UNROLL
    for (int dim_block = 0; dim_block < dim_blocks; ++dim_block) {
      arch.template wgmma<T, false, tile_keys>(
          copy[dim_block], first + swizzle(0, 32 * dim_block) / 16, dim_block > 0, s[0], s[1]);
    }
    arch.wgmma_commit();
    arch.wgmma_wait(s);
  }

  HEED_DETAIL_KERNEL static void accumulate(Arch& arch, const Scores& weights, Address tile,
                                            Output& out) {
    constexpr int blocks = tile_keys / 16;
    FragmentA p[blocks];
    HEED_DETAIL_UNROLL
    for (int block = 0; block < blocks; ++block) Base::round(weights, 0, block, p[block]);
    const std::uint64_t first = describe(arch, tile);
    arch.wgmma_fence(out);
    HEED_DETAIL_UNROLL
    for (int block = 0; block < blocks; ++block) {
      arch.template wgmma<T, true, HeadDim>(p[block], first + swizzle(16 * block, 0) / 16, true,
                                            out[0], out[1]);
    }
    arch.wgmma_commit();
    arch.wgmma_wait(out);
  }

  HEED_DETAIL_KERNEL static bool any_in_mma_warps(Arch& arch, bool condition) {
    return arch.any_in_warpgroup(condition);
  }

 private:
  /// wgmma's matrix descriptor of a tile. In units of 16 bytes, it has the address in bits 0 to 13,
  /// the stride between blocks of 64 features from bit 16, and the stride between groups of 8 rows
  /// from bit 32. Bit 62 selects the 128-byte swizzle.
  HEED_DETAIL_KERNEL static std::uint64_t describe(Arch& arch, Address tile) {
    constexpr std::uint64_t layout =
        1024 / 16 << 16 | std::uint64_t{8 * pitch / 16} << 32 | std::uint64_t{1} << 62;
    return layout | arch.scratch_address(tile) / 16 % (1 << 14);
  }
};

}  // namespace heed::detail::gpu
