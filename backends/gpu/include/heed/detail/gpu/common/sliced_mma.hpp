#pragma once

// Decoding on matrix cores where a head is too wide for one warp's registers, as in latent
// attention.

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"

namespace heed::detail::gpu {

/// Presents `Slices` of the hardware's warps as one, with that many times the lanes.
template <class Machine, int Lanes, int Slices>
class SlicedMachine : public Machine {
 public:
  using Machine::Machine;

  HEED_DETAIL_KERNEL int lane() const { return Machine::warp() % Slices * Lanes + Machine::lane(); }
  HEED_DETAIL_KERNEL int warp() const { return Machine::warp() / Slices; }
};

/// A Form, as attention.hpp describes it, from a `Slice`: one that multiplies a part of the
/// features of its tiles. The slices of a warp add up their scores through scratch, so each has the
/// same weights, and then sums its own features of V.
template <class Slice>
class SlicedForm : public Slice {
  using Base = typename Slice::machine_type;
  using Scores = float[Slice::rows][Slice::keys];
  using Four = Pack<float, 4>;

 public:
  static constexpr int slices = sliced_width / Slice::width;
  using machine_type = SlicedMachine<Base, Slice::lanes, slices>;

  static constexpr int width = sliced_width;
  static constexpr int lanes = slices * Slice::lanes;
  /// More would leave a lane too few registers. `score` has a barrier, so both always multiply.
  static constexpr int warps = 2;
  static constexpr int product_warps = warps;
  static constexpr int copying_threads = 8 * Slice::tile_keys;

  HEED_DETAIL_KERNEL static int row(int lane, int r) { return Slice::row(lane % Slice::lanes, r); }
  HEED_DETAIL_KERNEL static int key(int lane, int i) { return Slice::key(lane % Slice::lanes, i); }
  HEED_DETAIL_KERNEL static int feature(int lane, int f) {
    return lane / Slice::lanes * Slice::width + Slice::feature(lane % Slice::lanes, f);
  }

  HEED_DETAIL_KERNEL static void load_queries(Base& machine, Address first_row,
                                              typename Slice::Queries& q) {
    Slice::load_queries(machine, own_slice(machine, first_row), q);
  }

  HEED_DETAIL_KERNEL static void score(Base& machine, const typename Slice::Queries& q,
                                       Address tile, Scores& s) {
    Slice::score(machine, q, own_slice(machine, tile), s);
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Slice::rows; ++r)
      machine.store(term(machine, machine.warp(), r), Four{{s[r][0], s[r][1], s[r][2], s[r][3]}});
    machine.barrier();
    const int first = machine.warp() / slices * slices;
    HEED_DETAIL_UNROLL
    for (int n = 0; n < slices * Slice::rows; ++n) {
      const int slice = n / Slice::rows;
      const int r = n % Slice::rows;
      const auto terms = machine.template load<Four>(term(machine, first + slice, r));
      HEED_DETAIL_UNROLL
      for (int i = 0; i < 4; ++i)
        s[r][i] = slice == 0 ? terms.values[i] : s[r][i] + terms.values[i];
    }
  }

  HEED_DETAIL_KERNEL static void accumulate(Base& machine, const Scores& weights, Address tile,
                                            float (&out)[Slice::rows][Slice::features]) {
    Slice::accumulate(machine, weights, own_slice(machine, tile), out);
  }

  HEED_DETAIL_KERNEL static bool any_in_product(Base&, bool) { return true; }

 private:
  static_assert(Slice::keys == 4 && Slice::role == Role::decode);

  HEED_DETAIL_KERNEL static Address own_slice(Base& machine, Address row) {
    return row + machine.warp() % slices * Slice::width * int{sizeof(typename Slice::Element)};
  }

  /// Where a lane of one of the hardware's warps leaves its part of a row's scores.
  HEED_DETAIL_KERNEL static Address term(Base& machine, int warp, int r) {
    return ScratchLayout<SlicedForm>::score_terms +
           ((warp * Slice::rows + r) * Slice::lanes + machine.lane()) * int{sizeof(Four)};
  }
};

}  // namespace heed::detail::gpu
