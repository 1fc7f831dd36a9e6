#pragma once

// The launches of a forward call.
//
//   decode:   decode, redo, combine
//   prefill:  norms (if a bias may decay), plan, prefill, redo, combine (if keys may be split)
//   gather:   decode's kernel, with a task for each query; redo

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/split_k/partials.hpp"
#include "heed/detail/gpu/combine.hpp"
#include "heed/detail/gpu/decode/kernel.hpp"
#include "heed/detail/gpu/gather/tasks.hpp"
#include "heed/detail/gpu/prefill/kernel.hpp"
#include "heed/detail/gpu/prefill/matrix.hpp"
#include "heed/detail/gpu/prefill/plan.hpp"
#include "heed/detail/gpu/redo.hpp"
#include "heed/detail/gpu/select_mma.hpp"
#include "heed/detail/gpu/sm90/prefill.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::gpu {

inline const std::string& attention_label() {
  static const std::string label = "heed::attention";
  return label;
}

/// One call's launches. `Device` is as for BackEndOn.
template <class Space, class Device, int HeadDimLimit, class Fused>
class ForwardLaunches {
  using Real = typename Fused::Real;

 public:
  ForwardLaunches(const Space& space, const Device& device, const Problem& problem,
                  const Fused& fused, WorkspaceLease& lease)
      : space_(space), device_(device), call_{problem, fused}, lease_(lease) {}

  template <class Traits>
  void decode() {
    using ToPartials =
        typename Traits::template With<Real, Traits::caching == Caching::plain ? Caching::plain
                                                                               : Caching::stored>;
    static const std::string label = "heed::decode";
    const Problem& problem = call_.problem;
    with_mma<Device, ToPartials, Role::decode, HeadDimLimit>(
        problem, [&]<class Mma>(std::type_identity<Mma>) {
          const DecodeSlots slots = decode_slots<Mma>(problem);
          const int warps = decode_warps<Mma>(slots);
          take_workspace(slots.count(), slots.partials());
          device_.launch(
              space_, label,
              DecodeKernel<Mma, Fused, ToPartials>{{}, call_, slots, values_are_keys(problem)},
              slots.count(), warps * Mma::slices);
          redo<Mma, ToPartials>(label, slots, slots.count(), warps);
          combine(label, slots, min(problem.queries(), most_decoded_queries));
        });
  }

  /// The formula has been through `with_driver`, which gave the `lists`.
  template <class Traits, bool VisitsUnlisted>
  void gather(const KeyLists& lists) {
    using Cached = typename Traits::template With<
        typename Traits::Out, Traits::caching == Caching::plain ? Caching::plain : Caching::stored>;
    static const std::string label = "heed::gather";
    const Problem& problem = call_.problem;
    if (problem.batches() * problem.heads() * problem.queries() == 0) return;
    with_mma<Device, Cached, Role::decode, HeadDimLimit>(
        problem, [&]<class Plain>(std::type_identity<Plain>) {
          using Mma = Gathering<Plain, VisitsUnlisted>;
          const GatherTasks<Mma> tasks(
              problem, merge_lists(space_, problem, lists,
                                   GatherTasks<Mma>::run_length(problem, lists), lease_));
          const int warps = decode_warps<Mma>(tasks);
          take_workspace(tasks.count(), 0);
          device_.launch(space_, label,
                         DecodeKernel<Mma, Fused, Cached, GatherTasks<Mma>>{
                             {}, call_, tasks, values_are_keys(problem)},
                         tasks.count(), warps * Mma::slices);
          redo<Mma, Cached>(label, tasks, tasks.count(), warps);
        });
  }

  template <class Traits>
  void prefill() {
    using Out = typename Traits::Out;
    if constexpr (Traits::caching != Caching::either) {
      with_mma<Device, Traits, Role::prefill, HeadDimLimit, pair_bytes_of<Fused>>(
          call_.problem, [&]<class Mma>(std::type_identity<Mma>) { prefill_on<Mma, Traits>(); });
    } else if (call_.problem.has_stored_cache()) {
      prefill<typename Traits::template With<Out, Caching::stored>>();
    } else {
      prefill<typename Traits::template With<Out, Caching::plain>>();
    }
  }

 private:
  template <class Mma, class Traits>
  void prefill_on() {
    const Problem& problem = call_.problem;
    const std::string& label = attention_label();
    const PrefillSizes sizes(problem, {team_rows<Mma>, Mma::tile_keys});
    if (sizes.tasks == 0) return;
    take_workspace(sizes.tasks, sizes.partials);
    const PlanKernel plan{problem,
                          sizes,
                          norms<Traits>(),
                          {take<TaskRecord>(sizes.tasks), take<TaskTable::Counters>(1)},
                          {sizes.tile, take<std::int64_t>(problem.batches())},
                          call_.redo_flags,
                          {problem, sizes}};
    launch_plain(space_, label, plan, plan.teams.groups * plan.teams.parts, 1);

    const auto teams = static_cast<int>(sizes.teams);
    if constexpr (Traits::stop != Stop::output) {
      device_.launch(space_, label, MatrixKernel<Mma, Fused, Traits>{{}, call_, plan.table, teams},
                     teams);
    } else {
      if constexpr (AsyncMmaTraits<Mma>) {
        const int resident = min(teams, device_.multiprocessors(space_));
        device_.launch(space_, label,
                       Sm90PrefillKernel<Mma, Fused, Traits>{
                           {}, tma_operands<Mma>(problem), call_, plan.table, resident},
                       resident);
      } else {
        device_.launch(space_, label,
                       PrefillKernel<Mma, Fused, Traits>{{}, call_, plan.table, teams}, teams);
      }
      redo<Mma, Traits>(label, plan.table, sizes.tasks, Mma::warps);
      if constexpr (!Traits::given_scores) {
        if (sizes.partials > 0) combine(label, plan.partials, problem.queries());
      }
    }
  }

  template <class Traits>
  Norms norms() const {
    if constexpr (may_decay<Fused, Traits>) {
      return measure_norms<typename Traits::Element, Device>(space_, attention_label(),
                                                             call_.problem, false, lease_);
    } else {
      return {};
    }
  }

  template <class Mma, class Traits, class Tasks>
  void redo(const std::string& label, const Tasks& tasks, std::int64_t count, int warps) const {
    using Kernel = RedoKernel<Mma, Fused, Traits, Tasks>;
    warps *= Kernel::Mma::warps / Mma::warps;
    // Nearly always there is nothing to do, so the launch should be one wave.
    const auto teams = static_cast<int>(min(count, Device::wave));
    device_.launch(space_, label, Kernel{{}, call_, tasks, teams, warps * Mma::lanes}, teams,
                   warps * Mma::slices);
  }

  /// A head has partials for at most `rows`.
  template <class Splits>
  void combine(const std::string& label, const Splits& splits, std::int64_t rows) const {
    using Kernel = CombineKernel<typename Device::Arch, Device::lanes, Real, Splits>;
    const Problem& problem = call_.problem;
    // With many heads each gets one team, as the host may not know that most rows have no partials.
    const auto parts = static_cast<int>(clamped<std::int64_t>(
        enough_small_teams<Device> / (problem.batches() * problem.heads()), 1, rows));
    device_.launch(space_, label, Kernel{problem, call_.partials, splits, parts},
                   problem.batches() * problem.heads() * parts);
  }

  template <class T>
  T* take(std::int64_t count) const {
    return lease_.take<T>(space_, count);
  }

  /// Prefill runs after decode's combine, so it can use the same partials if they are enough.
  void take_workspace(std::int64_t tasks, std::int64_t partials) {
    constexpr std::int64_t most = highest<std::int32_t> / 2;
    if (max(tasks, partials) > most) {
      fail("run", {"the call makes ", max(tasks, partials),
                   " tasks or partial results on a GPU, expected at most ", most});
    }
    call_.redo_flags = take<std::uint32_t>(tasks);
    if (partials == 0 || (call_.partials.is_present() && partials <= call_.partials.extent[2]))
      return;
    const std::int64_t head_dim = round_up(call_.problem.v.extent[3], 4);
    const std::int64_t pitch = partial_pitch(head_dim);
    call_.partials = packed_array(take<Real>(partials * pitch), {1, 1, partials, pitch});
    call_.partials.extent[3] = head_dim;
  }

  const Space& space_;
  const Device& device_;
  ForwardCall<Fused> call_;
  WorkspaceLease& lease_;
};

}  // namespace heed::detail::gpu
