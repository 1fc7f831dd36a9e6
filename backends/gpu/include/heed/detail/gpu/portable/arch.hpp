#pragma once

// The architecture of plain Kokkos, on which PortableMma runs on any GPU. See common/contracts.hpp.

#include <Kokkos_Core.hpp>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/memory.hpp"

namespace heed::detail::gpu {

/// A Kokkos thread is a warp, and its vector lanes are the lanes. On a GPU, each lane runs the
/// whole of a team's body.
template <class Member>
class PortableArch : public Memory {
 public:
  HEED_DETAIL_KERNEL PortableArch(const Member& team, int lanes, int scratch_bytes)
      : Memory(team, scratch_bytes), team_(team), lanes_(lanes) {
    Kokkos::parallel_for(Kokkos::ThreadVectorRange(team, lanes), [&](int lane) { lane_ = lane; });
  }

  HEED_DETAIL_KERNEL int lane() const { return lane_; }
  HEED_DETAIL_KERNEL int warp() const { return team_.team_rank(); }
  HEED_DETAIL_KERNEL static int uniform(int x) { return x; }
  HEED_DETAIL_KERNEL void barrier() const { team_.team_barrier(); }

  template <class Real>
  HEED_DETAIL_KERNEL Real sum_of_lanes(Real x) const {
    Real sum_of_all = 0;
    Kokkos::parallel_reduce(
        Kokkos::ThreadVectorRange(team_, lanes_), [x](int, Real& sum) { sum += x; }, sum_of_all);
    return sum_of_all;
  }

 private:
  const Member& team_;
  int lanes_;
  int lane_ = 0;
};

}  // namespace heed::detail::gpu
