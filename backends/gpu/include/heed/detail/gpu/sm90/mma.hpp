#pragma once

// Tensor cores of sm_90a: wgmma, by which four warps multiply their 64 rows in registers with a
// tile that stays in scratch, and are free for other work meanwhile.

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/sm80/fragments.hpp"

namespace heed::detail::gpu {

/// At width 64 the softmax takes as long as the products, so there a third warpgroup, with fewer
/// keys to make room for it, keeps the tensor cores busy. A cache that is not plain needs room too.
template <class Machine, class T, int Width, bool Plain>
using WarpgroupFragments = NvidiaFragments<Machine, T, Width, 1, Width == 128 && Plain ? 128 : 96>;

/// A Form, as attention.hpp describes it.
template <class Machine, class T, int Width, bool Plain = true>
class HopperForm : public WarpgroupFragments<Machine, T, Width, Plain> {
  using Base = WarpgroupFragments<Machine, T, Width, Plain>;

 public:
  using machine_type = Machine;
  using Base::steps, Base::tile_keys;
  using typename Base::Left, typename Base::Output, typename Base::Queries, typename Base::Scores;

  static constexpr Role role = Role::prefill;
  static constexpr int warps = Width == 64 ? 12 : 8;
  static constexpr int product_warps = 4;
  static constexpr int slices = 1;
  static constexpr int copying_threads = product_warps * Base::lanes;
  static constexpr bool has_supplier = true;
  static constexpr int buffers = Width == 64 ? 4 : 3;
  /// A thread's, in eights. Together they are what the team starts with.
  static constexpr int supplier_registers = Width == 64 ? 56 : 72;
  static constexpr int registers = Width == 64 ? 152 : 216;
  static constexpr int pitch = 2 * Width;

  /// wgmma's 128-byte swizzle: 8 rows of 64 features make 1 KiB, in which row r has its chunk c at
  /// c ^ r. Eight rows that are any wider have such blocks one after another.
  HEED_DETAIL_KERNEL static Address place(unsigned row, unsigned byte) {
    return row / 8 * 8 * pitch + byte / 128 * 1024 + row % 8 * 128 + (byte % 128 ^ row % 8 * 16);
  }

  HEED_DETAIL_KERNEL static void load_queries(Machine& machine, Address first_row, Queries& q) {
    const int lane = machine.lane();
    HEED_DETAIL_UNROLL
    for (int step = 0; step < steps; ++step) {
      machine.load_matrices(first_row + place(lane % 16, 32 * step + lane / 16 * 16),
                            q.fragments[0][step]);
    }
  }

  HEED_DETAIL_KERNEL static void score(Machine& machine, const Queries& q, Address tile,
                                       Scores& s) {
    const std::uint64_t first = describe(machine, tile);
    // ptxas 13.0 may take an operand of wgmma for dead after its wait, even if the next tile needs
    // it. So wgmma gets copies of Q, made in a way that cannot be optimised out.
    const std::uint32_t zero = machine.unknown_zero();
    Left copy[steps];
    HEED_DETAIL_UNROLL
    for (int n = 0; n < 4 * steps; ++n)
      copy[n / 4][n % 4] = opaque(q.fragments[0][n / 4][n % 4] + zero);
    machine.begin_products(s);
    HEED_DETAIL_UNROLL
    for (int step = 0; step < steps; ++step) {
      machine.template wgmma<T, false, tile_keys>(copy[step], first + place(0, 32 * step) / 16,
                                                  step > 0, s[0], s[1]);
    }
    machine.commit_products();
    machine.await_products(s);
  }

  HEED_DETAIL_KERNEL static void accumulate(Machine& machine, const Scores& weights, Address tile,
                                            Output& out) {
    constexpr int blocks = tile_keys / 16;
    Left p[blocks];
    HEED_DETAIL_UNROLL
    for (int block = 0; block < blocks; ++block) Base::round(weights, 0, block, p[block]);
    const std::uint64_t first = describe(machine, tile);
    machine.begin_products(out);
    HEED_DETAIL_UNROLL
    for (int block = 0; block < blocks; ++block) {
      machine.template wgmma<T, true, Width>(p[block], first + place(16 * block, 0) / 16, true,
                                             out[0], out[1]);
    }
    machine.commit_products();
    machine.await_products(out);
  }

  HEED_DETAIL_KERNEL static bool any_in_product(Machine& machine, bool condition) {
    return machine.any_in_warpgroup(condition);
  }

 private:
  /// wgmma's descriptor of a tile: its address, the bytes from 64 features to the next and from 8
  /// rows to the next, all over 16, and the swizzle.
  HEED_DETAIL_KERNEL static std::uint64_t describe(Machine& machine, Address tile) {
    constexpr std::uint64_t layout =
        1024 / 16 << 16 | std::uint64_t{8 * pitch / 16} << 32 | std::uint64_t{1} << 62;
    return layout | machine.scratch_address(tile) / 16 % (1 << 14);
  }
};

}  // namespace heed::detail::gpu
