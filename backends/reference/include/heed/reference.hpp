#pragma once

#include <Kokkos_Core.hpp>

#include "heed/detail/cpu/lookup_check.hpp"
#include "heed/detail/dsl/pipeline_traits.hpp"
#include "heed/detail/gpu/checks/enqueue.hpp"
#include "heed/detail/reference/dense.hpp"
#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/core/projections.hpp"

namespace heed {
namespace detail {

/// Unpacks the operands, and does their steps and their products with tables, for as long as the
/// lease lasts.
template <Caching Caches, class Space, class Fused>
void prepare_plainly(const Space& space, Problem& problem, Fused& fused, WorkspaceLease& lease) {
  using Real = typename Fused::Real;
  apply_transforms<Real, Real, Caches != Caching::plain>(space, problem, fused.transforms, lease);
  attach_projections(space, problem, fused, lease, [&](const Problem& products, const auto& plain) {
    run_dense(space, products, plain);
  });
}

template <class Space, class Piped, class Out>
void run_plainly(const Space& space, const Piped& pipeline, const Out& out) {
  auto fused = fuse<double>(pipeline);
  Problem problem = checked_problem<is_host_space<Space>>(pipeline, fused, out);
  Workspace workspace;
  WorkspaceLease lease(&workspace);
  [[maybe_unused]] const Problem given = problem;
  prepare_plainly<caching_in<Piped>()>(space, problem, fused, lease);
  if constexpr (is_host_space<Space>) {
    cpu::check_lookups_by_score(space, problem,
                                  fused.with_transforms(NoTransform{}, NoTransform{}, NoTransform{}));
  } else {
    gpu::enqueue_checks<double>(space, given, fused, lease);
    check_faults(space, workspace);
  }
  run_dense(space, problem, fused);
  if (workspace.bytes() > 0) space.fence("heed::reference");
}

template <class Space, class View, class Stages, class Offset, class Out>
void run_plainly(const Space& space, const Staged<View, Stages, Offset>& operand, const Out& out) {
  const Problem problem = checked_problem<is_host_space<Space>>(operand, out);
  const auto transforms = operand.stages.template lower<double>(problem.q.extent[3]);
  if constexpr (!is_host_space<Space>) {
    Workspace workspace;
    WorkspaceLease lease(&workspace);
    gpu::enqueue_operand_checks(space, problem, transforms, lease);
    check_faults(space, workspace);
  }
  transform_operand<double>(space, problem, Side::queries, transforms, problem.out);
}

}  // namespace detail

/// Does what `run` does, slowly and plainly, to check a variant against: all arithmetic is in
/// double, with the C library's functions, and every pair is evaluated. `out` may have any
/// floating-point element type.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run_reference([[maybe_unused]] const Space& space, [[maybe_unused]] const Pipeline& pipeline,
                   [[maybe_unused]] const Out& out) {
  constexpr auto fault = detail::first_mistake<Space, Pipeline, Out, true>();
  if constexpr (fault != detail::Mistake::none) {
    detail::explain_mistake<fault>();
  } else if constexpr (detail::is_staged<Pipeline>) {
    detail::run_plainly(space, pipeline, out);
  } else {
    detail::run_plainly(space, detail::pipeline_of(pipeline), out);
  }
}

/// On the default instance of `out`'s execution space.
template <class Pipeline, class Out>
void run_reference(const Pipeline& pipeline, const Out& out) {
  run_reference(detail::default_instance<Out>(), pipeline, out);
}

}  // namespace heed
