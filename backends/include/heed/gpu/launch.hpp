#pragma once

// The GPU back end's Kokkos kernels.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/gpu/attention.hpp"
#include "heed/gpu/elementwise.hpp"
#include "heed/gpu/launch_supplied.hpp"
#include "heed/gpu/machines/cuda.hpp"
#include "heed/gpu/machines/hip.hpp"
#include "heed/gpu/machines/hopper.hpp"
#include "heed/gpu/machines/team.hpp"
#include "heed/gpu/select_form.hpp"
#include "heed/schedule/operand_pass.hpp"
#include "heed/schedule/teams.hpp"

namespace heed::detail::gpu {

template <class Space>
using MemberOf = typename Kokkos::TeamPolicy<Space>::member_type;

template <class Space>
struct HardwareOf : Hardware<TeamMachine<MemberOf<Space>>> {};

#if defined(KOKKOS_ENABLE_CUDA) && defined(HEED_CUDA_SM90A)
template <>
struct HardwareOf<Kokkos::Cuda>
    : HopperHardware<TeamMachine<MemberOf<Kokkos::Cuda>>, CudaMachine, HopperMachine> {};
#elif defined(KOKKOS_ENABLE_CUDA) && !defined(KOKKOS_ARCH_KEPLER) && \
    !defined(KOKKOS_ARCH_MAXWELL) && !defined(KOKKOS_ARCH_PASCAL) && \
    !defined(KOKKOS_ARCH_VOLTA) && !defined(KOKKOS_ARCH_TURING75)
template <>
struct HardwareOf<Kokkos::Cuda>
    : Hardware<TeamMachine<MemberOf<Kokkos::Cuda>>, CudaMachine, NvidiaForm> {};
#endif

#if defined(KOKKOS_ENABLE_HIP) &&                                          \
    (defined(KOKKOS_ARCH_AMD_GFX90A) || defined(KOKKOS_ARCH_AMD_GFX942) || \
     defined(KOKKOS_ARCH_AMD_GFX942_APU))
template <>
struct HardwareOf<Kokkos::HIP> : Hardware<TeamMachine<MemberOf<Kokkos::HIP>>, HipMachine, AmdForm> {
};
#endif

/// The size of its scratch is part of its name, for tools that read a compiled kernel.
template <class Form, class Fused, class Kind, int ScratchBytes>
struct Launch {
  template <class Member>
  HEED_DETAIL_KERNEL void operator()(const Member& team) const {
    typename Form::machine_type machine(team, Form::lanes, ScratchBytes);
    Attention<Form, Fused, Kind>::run(machine, problem, fused, first_task + team.league_rank());
    machine.barrier();  // Kokkos may give the same scratch another task
  }

  Problem problem;
  Fused fused;
  std::int64_t first_task = 0;
};

template <class Kind, class Space, class Fused>
void run_elementwise(const Space& space, const Problem& problem, const Fused& fused) {
  static const std::string label = "heed::attention";
  const Elementwise<Fused, Kind> kernel{problem, fused};
  if (kernel.line_length() == 0) return;
  launch_teams(label, kernel, problem.batches() * problem.heads() * kernel.lines(),
               [&](int teams) { return Kokkos::TeamPolicy<Space>(space, teams, Kokkos::AUTO); });
}

/// Copies into the workspace, with their steps done, the operands whose steps the kernel leaves: K
/// and V, whose rows many teams read, and Q if it comes from a supplier.
template <class Form, class Space, class Fused>
void do_steps_first(const Space& space, Problem& problem, const Fused& fused,
                    WorkspaceLease& lease) {
  const auto done = [&](Side side, const auto& steps) {
    return with_steps_done<typename Form::Real, typename Form::Element>(space, problem, side, steps,
                                                                        lease);
  };
  if constexpr (Form::has_supplier) problem.q = done(Side::queries, fused.steps.queries);
  problem.k = done(Side::keys, fused.steps.keys);
  problem.v = done(Side::values, fused.steps.values);
}

template <class Form, class Kind, class Space, class Fused>
void run_form(const Space& space, Problem problem, const Fused& fused, WorkspaceLease& lease) {
  static const std::string label = "heed::attention";
  do_steps_first<Form>(space, problem, fused, lease);
  if constexpr (Form::has_supplier) {
    launch_supplied<Form, Kind>(space, label, problem, fused, lease);
  } else {
    constexpr int bytes = ScratchLayout<Form>::bytes;
    static_assert(bytes < 47 << 10, "Kokkos 4 gives a CUDA team less than 48 KiB");
    using Bounds = Kokkos::LaunchBounds<Form::warps * Form::lanes, Form::resident>;
    const std::int64_t tasks = task_count(problem, Attention<Form, Fused, Kind>::team_rows);
    launch_teams(label, Launch<Form, Fused, Kind, bytes>{problem, fused}, tasks, [&](int teams) {
      // Kokkos aligns scratch to 8 bytes only.
      return Kokkos::TeamPolicy<Space, Bounds>(space, teams, Form::warps, Form::lanes)
          .set_scratch_size(0, Kokkos::PerTeam(bytes + chunk_bytes));
    });
  }
}

template <class Space>
struct BackEnd {
  static constexpr bool reads_views = false;

  /// `NamedWidth` is as for `with_form`.
  template <class Kind, int NamedWidth, class Fused>
  void run(const Problem& problem, const Fused& fused,
           [[maybe_unused]] WorkspaceLease& lease) const {
    if constexpr (Kind::elementwise) {
      run_elementwise<Kind>(space, problem, fused);
    } else {
      with_form<HardwareOf<Space>, Kind, NamedWidth>(
          problem, [&]<class Form>(std::type_identity<Form>) {
            run_form<Form, Kind>(space, problem, fused, lease);
          });
    }
  }

  template <class Real, class Steps>
  void transform(const Problem& problem, const Steps& steps) const {
    transform_operand<Real>(space, problem, Side::queries, steps, problem.out);
  }

  const Space& space;
};

}  // namespace heed::detail::gpu
