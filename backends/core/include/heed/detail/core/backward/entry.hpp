#pragma once

// `backward`, on any back end: which gradients a pipeline names, and the checks on a call.

#include <boost/hana/for_each.hpp>
#include <concepts>
#include <span>
#include <type_traits>
#include <vector>

#include "heed/detail/core/backward/pass.hpp"

namespace heed::detail {

template <class Piped>
NamedGradients named_gradients(const Piped& pipeline) {
  NamedGradients wanted;
  hana::for_each(pipeline.stages, [&]<class S>([[maybe_unused]] const S& stage) {
    if constexpr (S::kind == StageKind::source) {
      wanted.operands[0] = operand_gradient(stage.queries());
      wanted.operands[1] = operand_gradient(stage.keys());
    } else if constexpr (S::kind == StageKind::output) {
      wanted.operands[2] = operand_gradient(stage.v);
    } else if constexpr (S::kind == StageKind::value_term) {
      wanted.value_table = &stage.table.info;
    } else if constexpr (requires { stage.sink_logits(); }) {
      wanted.sinks = gradient_of(stage.sink_logits());
    }
  });
  return wanted;
}

/// Every gradient that a pipeline names, whether or not any flows to it.
template <class Piped, class Transforms>
std::vector<GradientTarget> targets_of(const Piped& pipeline, const Transforms& transforms,
                                       const NamedGradients& wanted) {
  std::vector<GradientTarget> targets;
  const auto add = [&](const char* name, const Array& gradient) {
    if (gradient.is_present()) targets.push_back({name, gradient});
  };
  add(FirstStage<Piped>::computes_scores ? "q" : "the scores", wanted.operands[0]);
  add("k", wanted.operands[1]);
  add("v", wanted.operands[2]);
  add("sinks", wanted.sinks);
  if (wanted.value_table != nullptr) add(wanted.value_table->name, wanted.value_table->gradient);
  const auto add_transform = [&](const auto& transform) {
    const GradientTarget own = own_target(transform);
    add(own.name, own.array);
  };
  for_each_transform(transforms.queries, add_transform);
  for_each_transform(transforms.keys, add_transform);
  for_each_transform(transforms.values, add_transform);
  hana::for_each(pipeline.stages, [&]([[maybe_unused]] const auto& stage) {
    if constexpr (requires { stage.tree; }) {
      for_each_op(stage.tree, [&]<class Op>([[maybe_unused]] const Op& op) {
        if constexpr (is_lookup<Op>) add(op.info.name, op.info.gradient);
      });
    }
  });
  return targets;
}

/// The pipeline must name each gradient that the caller has been `promised`.
template <class BackEnd, class Piped, class Out>
void backward_on(const BackEnd& back_end, const Piped& pipeline, const Out& out, const Array& d_out,
                 const Array& d_lse, const WorkspaceSource& workspace,
                 std::span<const GradientTarget> promised = {}) {
  using Real = AccumulatorOf<ElementIn<Piped>>;
  auto fused = fuse<Real>(pipeline);
  const NamedGradients wanted = named_gradients(pipeline);
  expect_gradient_rules<Real>("q", wanted.operands[0].is_present(), fused.transforms.queries);
  expect_gradient_rules<Real>("k", wanted.operands[1].is_present(), fused.transforms.keys);
  expect_gradient_rules<Real>("v", wanted.operands[2].is_present(), fused.transforms.values);
  std::vector<GradientTarget> targets = targets_of(pipeline, fused.transforms, wanted);
  Problem problem = problem_of(pipeline);
  problem.out = array_of(out);
  check_call<BackEnd::reads_views>(problem, pipeline, fused, targets);
  check_backward(problem, d_out, d_lse, targets, promised);
  if (targets.empty()) return;
  WorkspaceLease lease(workspace);
  if constexpr (!BackEnd::reads_views) lease.throw_earlier_fault(back_end.space);
  BackwardPass<TraitsOf<Piped, Out>, head_dim_limit<Piped>(), BackEnd, decltype(fused)>(
      back_end, problem, fused, wanted, targets, lease)
      .run(d_out, d_lse);
}

template <class S, class Real>
consteval bool lacks_lse() {
  if constexpr (requires { typename S::lse_type; }) {
    return !requires { requires sizeof(ElementOf<typename S::lse_type>) >= sizeof(Real); };
  } else {
    return false;
  }
}

/// Whether a pipeline's softmax, if it has one, has an lse that is precise enough.
template <class Piped>
inline constexpr bool keeps_lse = false;
template <class... Stages>
inline constexpr bool keeps_lse<Pipeline<Stages...>> =
    !(lacks_lse<Stages, AccumulatorOf<ElementIn<Pipeline<Stages...>>>>() || ...);

template <class Space, class Argument, class Out, class DOut, class DLse>
consteval bool may_differentiate() {
  if constexpr (is_staged<Argument>) {
    static_assert(never<Argument>,
                  "heed: backward takes a pipeline; put the operand in one, as in Scores(q | rope, "
                  "k | rope).");
    return false;
  } else if constexpr (!FloatingView<Out, 2, 4> || !FloatingView<DOut, 2, 4> ||
                       !(std::same_as<DLse, Absent> || FloatingView<DLse, 1, 3>)) {
    static_assert(never<Out>,
                  "heed: backward takes the pipeline, the output of its run, that output's "
                  "gradient, and optionally that of lse.");
    return false;
  } else if constexpr (constexpr Mistake mistake =
                           first_mistake<Space, Argument, typename Out::non_const_type, false>();
                       mistake != Mistake::none) {
    static_cast<void>(&explain_mistake<mistake>);
    return false;
  } else {
    using Piped = PipelineOf<Argument>;
    constexpr bool matches = OutputTypeOf<ElementIn<Piped>, DOut>;
    constexpr bool has_lse =
        std::same_as<DLse, Absent> || (stop_of<Piped> != Stop::scores && !is_pointwise<Piped>);
    static_assert(keeps_lse<Piped>,
                  "heed: backward needs the lse of the run, in float, or in double for double "
                  "operands; write Softmax().lse(view).");
    static_assert(matches,
                  "heed: d_out has the element type of the operands, or float if they have 16 "
                  "bits; convert it.");
    static_assert(has_lse, "heed: only Softmax has an lse; leave out d_lse.");
    expect_reach<reaches<Space, DOut> && reaches<Space, DLse>>();
    return keeps_lse<Piped> && matches && has_lse;
  }
}

template <class Space, class Argument, class Out, class DOut, class DLse>
void dispatch_backward([[maybe_unused]] const Space& space,
                       [[maybe_unused]] const Argument& pipeline, [[maybe_unused]] const Out& out,
                       [[maybe_unused]] const DOut& d_out, [[maybe_unused]] const DLse& d_lse,
                       [[maybe_unused]] Workspace* workspace) {
  if constexpr (may_differentiate<Space, Argument, Out, DOut, DLse>()) {
    backward_on(BackEndOf<Space>{space}, pipeline_of(pipeline), out, array_of(d_out),
                array_of(d_lse), workspace);
  }
}

}  // namespace heed::detail
