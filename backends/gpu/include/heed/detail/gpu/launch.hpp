#pragma once

// Selects the architecture that Kokkos was built for, and launches kernels on it.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/back_end.hpp"
#include "heed/detail/core/launch/teams.hpp"
#include "heed/detail/gpu/back_end.hpp"
#include "heed/detail/gpu/cdna/arch.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/portable/arch.hpp"
#include "heed/detail/gpu/select_mma.hpp"
#include "heed/detail/gpu/sm80/arch.hpp"
#include "heed/detail/gpu/sm90/arch.hpp"
#include "heed/detail/gpu/sm90/launch.hpp"

namespace heed::detail::gpu {

template <class Space>
using MemberOf = typename Kokkos::TeamPolicy<Space>::member_type;

/// The Hardware that Kokkos's architecture macros select. Any GPU not listed takes the portable
/// one.
template <class Space>
struct HardwareOf : Hardware<PortableArch<MemberOf<Space>>> {};

#if defined(KOKKOS_ENABLE_CUDA) && defined(HEED_CUDA_SM90A)
template <>
struct HardwareOf<Kokkos::Cuda>
    : HopperHardware<PortableArch<MemberOf<Kokkos::Cuda>>, Sm80Arch, Sm90Arch> {};
#elif defined(KOKKOS_ENABLE_CUDA) && !defined(KOKKOS_ARCH_KEPLER) && \
    !defined(KOKKOS_ARCH_MAXWELL) && !defined(KOKKOS_ARCH_PASCAL) && \
    !defined(KOKKOS_ARCH_VOLTA) && !defined(KOKKOS_ARCH_TURING75)
template <>
struct HardwareOf<Kokkos::Cuda>
    : Hardware<PortableArch<MemberOf<Kokkos::Cuda>>, Sm80Arch, Sm80Mma> {};
#endif

#if defined(KOKKOS_ENABLE_HIP) &&                                              \
    (defined(KOKKOS_ARCH_AMD_GFX90A) || defined(KOKKOS_ARCH_AMD_GFX942) ||     \
     defined(KOKKOS_ARCH_AMD_GFX942_APU) || defined(KOKKOS_ARCH_AMD_GFX940) || \
     defined(KOKKOS_ARCH_AMD_GFX950))
template <>
struct HardwareOf<Kokkos::HIP> : Hardware<PortableArch<MemberOf<Kokkos::HIP>>, CdnaArch, CdnaMma> {
};
#endif

/// The functor that Kokkos launches. `ScratchBytes` is a template argument so that tools can read
/// it from the compiled kernel's name.
template <class Mma, class Team, int ScratchBytes>
struct Launch {
  template <class Member>
  HEED_DETAIL_KERNEL void operator()(const Member& member) const {
    typename Mma::arch_type arch(member, hardware_lanes<Mma>, ScratchBytes);
    team(arch, first_task + member.league_rank());
    arch.barrier();  // Kokkos may give the same scratch another task
  }

  Team team;
  std::int64_t first_task = 0;
};

/// The Hardware, with the functions that launch its kernels.
template <class Space>
struct DeviceOf : HardwareOf<Space> {
  /// Every thread of a team calls `team(arch, task)`, for each task.
  template <class Mma, class Team>
  static void launch(const Space& space, const std::string& label, const Team& team,
                     std::int64_t tasks, int warps = Mma::warps) {
    constexpr int bytes = ScratchLayout<Mma>::bytes;
    // Of a block's 48 KiB, 1 KiB is left for Kokkos's own use and for alignment.
    constexpr int max_scratch_bytes = 47 << 10;
    static_assert(bytes < max_scratch_bytes, "Kokkos 4 gives a CUDA team less than 48 KiB");
    using Bounds = Kokkos::LaunchBounds<Mma::warps * Mma::lanes, Mma::min_blocks_per_sm>;
    launch_teams(label, Launch<Mma, Team, bytes>{team}, tasks, [&](int teams) {
      // Kokkos aligns scratch to 8 bytes only.
      return Kokkos::TeamPolicy<Space, Bounds>(space, teams, warps * Mma::slices,
                                               hardware_lanes<Mma>)
          .set_scratch_size(0, Kokkos::PerTeam(bytes + chunk_bytes));
    });
  }

  template <class Mma, class Traits, class... Arguments>
  static void launch_warp_specialised([[maybe_unused]] Arguments&... arguments) {
#if defined(KOKKOS_ENABLE_CUDA)
    gpu::launch_warp_specialised<Mma, Traits>(arguments...);
#else
    static_assert(never<Mma>, "only Hopper has a producer");
#endif
  }
};

template <class Space>
using BackEnd = BackEndOn<Space, DeviceOf<Space>>;

}  // namespace heed::detail::gpu

namespace heed::detail {

template <class Space>
  requires(!is_host_space<Space>)
struct BackEndFor<Space> {
  using type = gpu::BackEnd<Space>;
};

}  // namespace heed::detail
