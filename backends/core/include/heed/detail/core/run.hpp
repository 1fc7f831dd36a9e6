#pragma once

// `run`, on any back end: fuse, check, fill the workspace, launch.

#include <type_traits>

#include "heed/detail/core/back_end.hpp"
#include "heed/detail/core/checks/call.hpp"
#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/min_max_trees.hpp"
#include "heed/detail/core/projections.hpp"
#include "heed/detail/dsl/fuse.hpp"
#include "heed/detail/dsl/mistakes.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// A function that runs a projection's plain problem (projections.hpp) on this back end.
template <class Traits, int HeadDimLimit, class BackEnd>
auto products_runner(const BackEnd& back_end, WorkspaceLease& lease) {
  using T = typename Traits::Element;
  using ToScores = KernelTraits<T, AccumulatorOf<T>, false, Stop::scores>;
  return [&back_end, &lease](const Problem& products, const auto& plain) {
    back_end.template run<ToScores, HeadDimLimit>(products, plain, lease);
  };
}

/// Q after its transforms, as the back end's kernels would hold it.
template <class T, class BackEnd, class Transforms>
Array transformed_queries([[maybe_unused]] const BackEnd& back_end, const Problem& problem,
                          [[maybe_unused]] const Transforms& transforms,
                          [[maybe_unused]] WorkspaceLease& lease) {
  if constexpr (has_transforms<Transforms>) {
    using Held = std::conditional_t<BackEnd::widens_operands, AccumulatorOf<T>, T>;
    const Array copy =
        packed_array(lease.take<Held>(back_end.space, problem.q.size()), problem.q.extent);
    back_end.template transform<AccumulatorOf<T>>(
        {problem.as_batch(), Side::queries, problem.q, copy}, transforms);
    return copy;
  } else {
    return problem.q;
  }
}

/// Puts in the workspace what a formula's kernels will read, and has the back end make its checks.
template <class Traits, int HeadDimLimit, class BackEnd, class Fused>
void prepare_formula(const BackEnd& back_end, const Problem& problem, Fused& fused,
                     WorkspaceLease& lease) {
  using T = typename Traits::Element;
  if constexpr (has_projections<Fused>) {
    const Array q = transformed_queries<T>(back_end, problem, fused.transforms.queries, lease);
    attach_projections(back_end.space, problem, q, fused, lease,
                       products_runner<Traits, HeadDimLimit>(back_end, lease));
  }
  attach_min_max_trees(back_end.space, fused.mask, lease);
  if constexpr (reads_list<typename Fused::mask_type>)
    back_end.sort_lists(problem, fused.mask, lease);
  back_end.template check<T>(problem, fused, lease);
}

/// Runs a problem that has passed `check_call`.
template <class Traits, int HeadDimLimit, class BackEnd, class Fused>
void run_checked(const BackEnd& back_end, const Problem& problem, Fused& fused,
                 WorkspaceLease& lease) {
  if (problem.out.size() == 0 && !problem.wants_statistics()) return;
  prepare_formula<Traits, HeadDimLimit>(back_end, problem, fused, lease);
  Problem pass = problem;
  // A kernel's row max starts from the sink, so the greatest score takes a pass without that.
  if (problem.row_max.is_present() && problem.sinks.is_present()) {
    pass.sinks = {};
    back_end.template run<Traits, HeadDimLimit>(pass, fused, lease);
    pass.sinks = problem.sinks;
    pass.row_max = {};
  }
  back_end.template run<Traits, HeadDimLimit>(pass, fused, lease);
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
            const WorkspaceSource& workspace) {
  using Real = AccumulatorOf<ElementOf<View>>;
  const OperandJob job = checked_job<BackEnd::reads_views>(operand, out);
  const auto transforms = operand.stages.template lower<Real>(job.from.extent[3]);
  WorkspaceLease lease(workspace);
  if constexpr (!BackEnd::reads_views) lease.throw_earlier_fault(back_end.space);
  back_end.check(job, transforms, lease);
  back_end.template transform<Real>(job, transforms);
}

/// Runs whatever the user passed as a pipeline, or stops the compilation with one sentence.
template <class Space, class Argument, class Out>
void dispatch([[maybe_unused]] const Space& space, [[maybe_unused]] const Argument& pipeline,
              [[maybe_unused]] const Out& out, [[maybe_unused]] const WorkspaceSource& workspace) {
  constexpr Mistake mistake = first_mistake<Space, Argument, Out, false>();
  if constexpr (mistake != Mistake::none) {
    explain_mistake<mistake>();
  } else if constexpr (is_staged<Argument>) {
    run_on(BackEndOf<Space>{space}, pipeline, out, workspace);
  } else {
    run_on(BackEndOf<Space>{space}, pipeline_of(pipeline), out, workspace);
  }
}

}  // namespace heed::detail
