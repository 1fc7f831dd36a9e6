#pragma once

// `run_reference`: the checks of `run`, and then the dense kernel.

#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/core/run.hpp"
#include "heed/detail/cpu/back_end.hpp"
#include "heed/detail/gpu/launch.hpp"
#include "heed/detail/reference/dense/kernel.hpp"

namespace heed::detail {

/// Unpacks the caches, applies the operands' transforms and computes the projections, into copies
/// that last as long as the lease.
template <Caching Caches, class Space, class Fused>
void prepare_reference(const Space& space, Problem& problem, Fused& fused, WorkspaceLease& lease) {
  using Real = typename Fused::Real;
  apply_transforms<Real, Real, Caches != Caching::plain>(space, problem, fused.transforms, lease);
  attach_projections(
      space, problem, problem.q, fused, lease,
      [&](const Problem& products, const auto& plain) { run_dense(space, products, plain); });
}

template <class Space, class Piped, class Out>
void run_reference_on(const Space& space, const Piped& pipeline, const Out& out) {
  auto fused = fuse<double>(pipeline);
  Problem problem = checked_problem<is_host_space<Space>>(pipeline, fused, out);
  Workspace workspace;
  WorkspaceLease lease(&workspace);
  [[maybe_unused]] const Problem original = problem;
  prepare_reference<caching_in<Piped>()>(space, problem, fused, lease);
  if constexpr (is_host_space<Space>) {
    cpu::check_lookups_by_score(space, problem,
                                fused.with_transforms(NoTransform{}, NoTransform{}, NoTransform{}));
  } else {
    gpu::sort_lists_on_device(space, original, fused.mask, lease);
    gpu::enqueue_checks<double>(space, original, fused, lease);
    check_faults(space, workspace);
  }
  run_dense(space, problem, fused);
  if (workspace.bytes() > 0) space.fence("heed::reference");
}

template <class Space, class View, class Stages, class Offset, class Out>
void run_reference_on(const Space& space, const Staged<View, Stages, Offset>& operand,
                      const Out& out) {
  const OperandJob job = checked_job<is_host_space<Space>>(operand, out);
  const auto transforms = operand.stages.template lower<double>(job.from.extent[3]);
  if constexpr (!is_host_space<Space>) {
    Workspace workspace;
    WorkspaceLease lease(&workspace);
    gpu::enqueue_operand_checks(space, job, transforms, lease);
    check_faults(space, workspace);
  }
  transform_operand<double>(space, job, transforms);
}

}  // namespace heed::detail
