#pragma once

// The GPU back end: which kernels a call launches, and in what order.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/launch/teams.hpp"
#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/gpu/backward/launches.hpp"
#include "heed/detail/gpu/checks/enqueue.hpp"
#include "heed/detail/gpu/checks/new_rows.hpp"
#include "heed/detail/gpu/elementwise.hpp"
#include "heed/detail/gpu/forward.hpp"
#include "heed/detail/gpu/gather/sort.hpp"
#include "heed/detail/gpu/select_mma.hpp"

namespace heed::detail::gpu {

/// Whether the kernels transform Q in scratch, where a lane has only some groups of a row. Several
/// transforms would be rounded one by one there, and the norms for negligible-tile skipping must be
/// those of the result.
template <class Fused, class Traits>
inline constexpr bool fuses_query_transform =
    Groupwise<decltype(std::declval<Fused>().transforms.queries)> && !may_decay<Fused, Traits>;

/// A `Device` is a Hardware with functions that launch its kernels: launch.hpp's DeviceOf, or the
/// emulator's.
template <class Space, class Device>
struct BackEndOn {
  static constexpr bool reads_views = false;
  static constexpr bool sums_in_place = false;
  static constexpr int gradient_padding = 1;
  static constexpr bool widens_operands = false;

  template <class T, class Fused>
  void check(const Problem& problem, const Fused& fused, WorkspaceLease& lease) const {
    enqueue_checks<T>(space, problem, fused, lease);
  }

  template <class Transforms>
  void check(const OperandJob& job, const Transforms& transforms, WorkspaceLease& lease) const {
    enqueue_operand_checks(space, job, transforms, lease);
  }

  template <class Transforms>
  NewRowsCheck check(const AppendJob& job, const Transforms& transforms,
                     WorkspaceLease& lease) const {
    enqueue_positions_check(space, job, Side::queries, transforms, lease);
    return {space, job, lease};
  }

  template <class Mask>
  void sort_lists(const Problem& problem, Mask& mask, WorkspaceLease& lease) const {
    sort_lists_on_device(space, problem, mask, lease);
  }

  /// `HeadDimLimit` is as for `with_mma`. The transforms of K and V run first, in a kernel of their
  /// own, because many teams read each row.
  template <class Traits, int HeadDimLimit, class Fused>
  void run(Problem problem, const Fused& formula, WorkspaceLease& lease) const {
    const auto& transforms = formula.transforms;
    constexpr bool fuses = fuses_query_transform<Fused, Traits>;
    const auto before = formula.with_transforms(only_if<!fuses>(transforms.queries),
                                                transforms.keys, transforms.values);
    apply_transforms<typename Fused::Real, typename Traits::Element, false>(
        space, problem, before.transforms, lease);
    const auto fused =
        formula.with_transforms(only_if<fuses>(transforms.queries), NoTransform{}, NoTransform{});
    if constexpr (Traits::elementwise) {
      run_elementwise<Traits>(problem, fused);
    } else if constexpr (gathers<Fused, Traits>) {
      KeyLists lists{};
      auto driven = with_driver<false>(fused, lists);
      ForwardLaunches<Space, Device, HeadDimLimit, decltype(driven)>(space, device, problem, driven,
                                                                     lease)
          .template gather<Traits, !needs_list<typename Fused::mask_type>>(lists);
    } else {
      ForwardLaunches<Space, Device, HeadDimLimit, std::remove_const_t<decltype(fused)>> launches(
          space, device, problem, fused, lease);
      if constexpr (Traits::stop == Stop::output && !Traits::given_scores) {
        if (needs_decode_kernel(problem)) launches.template decode<Traits>();
      }
      if (needs_prefill_kernel(problem)) launches.template prefill<Traits>();
    }
  }

  template <class Real, class Transforms>
  void transform(const OperandJob& job, const Transforms& transforms) const {
    transform_operand<Real>(space, job, transforms);
  }

  template <class Traits, int HeadDimLimit, class Fused, class Derived>
  void backward(Problem problem, const Gradients& gradients, const Fused& formula,
                const Derived& derived, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    using Plain = typename Traits::template With<typename Traits::Element, Caching::plain>;
    apply_transforms<Real, typename Traits::Element, Traits::caching != Caching::plain>(
        space, problem, formula.transforms, lease);
    if (problem.batches() * problem.heads() == 0) return;
    auto fused = formula.with_transforms(NoTransform{}, NoTransform{}, NoTransform{});
    BackwardLaunches<Space, Device, Plain, decltype(fused), Derived>(
        space, device, {problem, gradients, fused, derived}, lease)
        .template run<HeadDimLimit>();
  }

  const Space& space;
  Device device = {};

 private:
  template <bool Wanted, class Transforms>
  static auto only_if([[maybe_unused]] const Transforms& transforms) {
    if constexpr (Wanted) {
      return transforms;
    } else {
      return NoTransform{};
    }
  }

  template <class Traits, class Fused>
  void run_elementwise(const Problem& problem, const Fused& fused) const {
    const Elementwise<Fused, Traits> kernel{problem, fused};
    if (kernel.line_length() == 0) return;
    launch_teams(attention_label(), kernel, problem.batches() * problem.heads() * kernel.lines(),
                 [&](int teams) { return Kokkos::TeamPolicy<Space>(space, teams, Kokkos::AUTO); });
  }
};

}  // namespace heed::detail::gpu
