#pragma once

// Tensor cores of sm_80 and later: mma.sync m16n8k16, fed by ldmatrix from tiles that cp.async
// fills.

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/warp_mma.hpp"
#include "heed/detail/gpu/sm80/fragments.hpp"

namespace heed::detail::gpu {

/// A second group of rows halves the loads for each product, where registers allow. With more keys,
/// the scores would spill at width 64, and four tiles would pass 48 KiB at the others. The backward
/// pass holds more arrays of scores.
template <class Machine, class T, int Width, Role For>
using WarpFragments =
    NvidiaFragments<Machine, T, slice_width<Width>, Width == 64 && For == Role::prefill ? 2 : 1,
                    (Width <= (For == Role::backward ? 64 : 128) ? 32 : 16)>;

/// A Form, as attention.hpp describes it. With a tile's rows padded, the 8 rows of 16 bytes that
/// ldmatrix reads together cover all 32 banks.
template <class Machine, class T, int Width, Role For = Role::prefill>
class NvidiaForm : public WarpFragments<Machine, T, Width, For>,
                   public WarpProducts<Machine, 2 * Width + 16, For> {
  using Base = WarpFragments<Machine, T, Width, For>;

 public:
  using Base::groups, Base::steps, Base::tile_keys, Base::rows, Base::keys, Base::features;
  using typename Base::Queries;
  using WarpProducts<Machine, 2 * Width + 16, For>::pitch;

  static constexpr int warps = For == Role::decode ? 8 : 4;
  static constexpr int copying_threads = (For == Role::decode ? 1 : warps) * Base::lanes;
  static constexpr int resident = For == Role::decode ? 1 : 2;

  HEED_DETAIL_KERNEL static void load_queries(Machine& machine, Address first_row, Queries& q) {
    const Address mine = first_row + down_then_across(machine.lane());
    HEED_DETAIL_UNROLL
    for (int n = 0; n < groups * steps; ++n) {
      machine.load_matrices(mine + corner(n / steps, n % steps), q.fragments[n / steps][n % steps]);
    }
  }

  HEED_DETAIL_KERNEL static void score(Machine& machine, const Queries& q, Address tile,
                                       float (&s)[rows][keys]) {
    const Address mine = tile + across_then_down(machine.lane());
    HEED_DETAIL_UNROLL
    for (int n = 0; n < rows * keys; ++n) s[n / keys][n % keys] = 0;
    HEED_DETAIL_UNROLL
    for (int step = 0; step < steps; ++step) {
      HEED_DETAIL_UNROLL
      for (int block = 0; block < tile_keys / 16; ++block) {
        std::uint32_t k[4];
        machine.load_matrices(mine + corner(block, step), k);
        HEED_DETAIL_UNROLL
        for (int g = 0; g < groups; ++g) multiply(machine, q.fragments[g][step], k, g, block, s);
      }
    }
  }

  HEED_DETAIL_KERNEL static void accumulate(Machine& machine, const float (&weights)[rows][keys],
                                            Address tile, float (&out)[rows][features]) {
    const Address mine = tile + down_then_across(machine.lane());
    HEED_DETAIL_UNROLL
    for (int block = 0; block < tile_keys / 16; ++block) {
      std::uint32_t p[groups][4];
      HEED_DETAIL_UNROLL
      for (int g = 0; g < groups; ++g) Base::round(weights, g, block, p[g]);
      HEED_DETAIL_UNROLL
      for (int step = 0; step < steps; ++step) {
        std::uint32_t v[4];
        machine.load_transposed_matrices(mine + corner(block, step), v);
        HEED_DETAIL_UNROLL
        for (int g = 0; g < groups; ++g) multiply(machine, p[g], v, g, step, out);
      }
    }
  }

  HEED_DETAIL_KERNEL static bool any_in_product(Machine& machine, bool condition) {
    return machine.any(condition);
  }

  HEED_DETAIL_KERNEL static void await_copies(Machine& machine) { machine.wait_for_copies(); }

 private:
  /// Of a 16 by 16 block of a tile.
  HEED_DETAIL_KERNEL static Address corner(int down, int across) {
    return 16 * down * pitch + 32 * across;
  }

  // ldmatrix takes the rows of a block's four quarters from four runs of 8 lanes. These are the two
  // orders of the quarters.
  HEED_DETAIL_KERNEL static Address down_then_across(int lane) {
    return lane % 16 * pitch + lane / 16 * 16;
  }
  HEED_DETAIL_KERNEL static Address across_then_down(int lane) {
    return (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 16;
  }

  /// Adds a times b to one 16 by 16 block of c, in two halves.
  template <int Columns>
  HEED_DETAIL_KERNEL static void multiply(Machine& machine, const std::uint32_t (&a)[4],
                                          const std::uint32_t (&b)[4], int down, int across,
                                          float (&c)[rows][Columns]) {
    HEED_DETAIL_UNROLL
    for (int half = 0; half < 4; half += 2) {
      float* upper = &c[2 * down][4 * across + half];
      float* lower = &c[2 * down + 1][4 * across + half];
      float sums[4] = {upper[0], upper[1], lower[0], lower[1]};
      machine.template mma<T>(a, b[half], b[half + 1], sums);
      upper[0] = sums[0];
      upper[1] = sums[1];
      lower[0] = sums[2];
      lower[1] = sums[3];
    }
  }
};

}  // namespace heed::detail::gpu
