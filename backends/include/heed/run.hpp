#pragma once

#include <Kokkos_Core.hpp>
#include <type_traits>

#include "heed/detail/cpu/back_end.hpp"
#include "heed/detail/dsl/pipeline_traits.hpp"
#include "heed/detail/gpu/checks/enqueue.hpp"
#include "heed/detail/gpu/launch.hpp"
#include "heed/detail/core/projections.hpp"
#include "heed/detail/core/min_max_trees.hpp"
#include "heed/workspace.hpp"

namespace heed {
namespace detail {

template <class Space>
using BackEndOf =
    std::conditional_t<is_host_space<Space>, cpu::BackEnd<Space>, gpu::BackEnd<Space>>;

/// What `attach_projections` works out its products with.
template <class Traits, int Width, class BackEnd>
auto products_runner(const BackEnd& back_end, WorkspaceLease& lease) {
  using T = typename Traits::Element;
  return [&back_end, &lease](const Problem& products, const auto& plain) {
    back_end.template run<KernelTraits<T, AccumulatorOf<T>, false, Stop::scores>, Width>(products,
                                                                                      plain, lease);
  };
}

/// Runs a checked problem. A back end has a `space`, and says if it `reads_views` from the host.
template <class Traits, int Width, class BackEnd, class Fused>
void run_checked(const BackEnd& back_end, const Problem& problem, Fused& fused,
                 WorkspaceLease& lease) {
  if (problem.out.size() == 0 && !problem.lse.is_present()) return;
  attach_projections(back_end.space, problem, fused, lease,
                     products_runner<Traits, Width>(back_end, lease));
  attach_min_max_trees(back_end.space, fused.mask, lease);
  if constexpr (!BackEnd::reads_views)
    gpu::enqueue_checks<typename Traits::Element>(back_end.space, problem, fused, lease);
  back_end.template run<Traits, Width>(problem, fused, lease);
}

template <class BackEnd, class Piped, class Out>
void run_on(const BackEnd& back_end, const Piped& pipeline, const Out& out,
            const WorkspaceSource& workspace) {
  auto fused = fuse<AccumulatorOf<ElementIn<Piped>>>(pipeline);
  const Problem problem = checked_problem<BackEnd::reads_views>(pipeline, fused, out);
  WorkspaceLease lease(workspace);
  if constexpr (!BackEnd::reads_views) lease.throw_earlier_fault(back_end.space);
  run_checked<TraitsOf<Piped, Out>, head_dim_limit<Piped>()>(back_end, problem, fused, lease);
}

template <class BackEnd, class View, class Stages, class Offset, class Out>
void run_on(const BackEnd& back_end, const Staged<View, Stages, Offset>& operand, const Out& out,
            [[maybe_unused]] const WorkspaceSource& workspace) {
  using Real = AccumulatorOf<ElementOf<View>>;
  const Problem problem = checked_problem<BackEnd::reads_views>(operand, out);
  const auto transforms = operand.stages.template lower<Real>(problem.q.extent[3]);
  if constexpr (!BackEnd::reads_views) {
    WorkspaceLease lease(workspace);
    lease.throw_earlier_fault(back_end.space);
    gpu::enqueue_operand_checks(back_end.space, problem, transforms, lease);
  }
  back_end.template transform<Real>(problem, transforms);
}

template <class Space, class Given, class Out>
void dispatch([[maybe_unused]] const Space& space, [[maybe_unused]] const Given& pipeline,
              [[maybe_unused]] const Out& out, [[maybe_unused]] const WorkspaceSource& workspace) {
  constexpr Mistake fault = first_mistake<Space, Given, Out, false>();
  if constexpr (fault != Mistake::none) {
    explain_mistake<fault>();
  } else if constexpr (is_staged<Given>) {
    run_on(BackEndOf<Space>{space}, pipeline, out, workspace);
  } else {
    run_on(BackEndOf<Space>{space}, pipeline_of(pipeline), out, workspace);
  }
}

}  // namespace detail

/// Enqueues a pipeline on an execution space instance. `out` takes whatever the pipeline stops at:
/// scores (masked pairs are -inf), weights, or the output. In place of a pipeline it takes an
/// operand with stages, such as `k | rope`.
///
/// Throws Error, before anything is written, if a shape or a value is wrong. On a GPU, a wrong
/// value in a View is thrown by a later call, or by `check_faults`.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run(const Space& space, const Pipeline& pipeline, const Out& out) {
  detail::dispatch(space, pipeline, out, nullptr);
}

/// With the caller's workspace, in place of the one that Heed keeps for the instance.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run(const Space& space, const Pipeline& pipeline, const Out& out, Workspace& workspace) {
  detail::dispatch(space, pipeline, out, &workspace);
}

/// On the default instance of `out`'s execution space.
template <class Pipeline, class Out>
void run(const Pipeline& pipeline, const Out& out) {
  detail::dispatch(detail::default_instance<Out>(), pipeline, out, nullptr);
}

template <class Pipeline, class Out>
void run(const Pipeline& pipeline, const Out& out, Workspace& workspace) {
  detail::dispatch(detail::default_instance<Out>(), pipeline, out, &workspace);
}

}  // namespace heed
