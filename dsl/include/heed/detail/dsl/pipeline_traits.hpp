#pragma once

// From a pipeline and an output to what a back end runs, or to one error.

#include <algorithm>
#include <boost/hana/back.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/front.hpp>
#include <concepts>
#include <type_traits>

#include "heed/detail/core/checks/lookups.hpp"
#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/dsl/fuse.hpp"
#include "heed/dsl/ops/lookup.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/support/view.hpp"
#include "heed/detail/dsl/tree/wrapping.hpp"

namespace heed::detail {

template <class Piped>
using FirstStage = std::remove_cvref_t<decltype(hana::front(std::declval<const Piped&>().stages))>;
template <class Piped>
using LastStage = std::remove_cvref_t<decltype(hana::back(std::declval<const Piped&>().stages))>;

/// The element type of a pipeline's operands.
template <class Piped>
using ElementIn = ElementOf<typename FirstStage<Piped>::operand_type>;

template <class Space, class... Stages>
inline constexpr bool reaches<Space, Pipeline<Stages...>> =
    (Stages::template within_reach<Space> && ...);

/// The greatest head width that a pipeline's type allows, or 0 if it does not say.
template <class Piped>
consteval int head_dim_limit() {
  using Source = FirstStage<Piped>;
  constexpr auto fixed = []<class View>(std::type_identity<View>) {
    constexpr bool is_fixed = View::rank_dynamic < View::rank;
    return is_fixed ? static_cast<int>(View::static_extent(View::rank - 1)) : 0;
  };
  const int of_q =
      Source::computes_scores ? fixed(std::type_identity<typename Source::operand_type>{}) : 1;
  int of_v = 1;
  if constexpr (Piped::last == StageKind::output) {
    of_v = fixed(std::type_identity<typename LastStage<Piped>::operand_type>{});
  }
  return of_q == 0 || of_v == 0 ? Source::head_dim_limit : std::max(of_q, of_v);
}

template <class S>
consteval bool reads_query_position() {
  if constexpr (requires { S::tree; }) {
    return reads<decltype(S::tree), Input::q_pos>;
  } else {
    return false;
  }
}

template <class Piped>
inline constexpr bool is_ambiguous = false;
template <class Source, class... Stages>
inline constexpr bool is_ambiguous<Pipeline<Source, Stages...>> =
    Source::query_positions_ambiguous &&
    (Source::reads_query_position || ... || reads_query_position<Stages>());

template <class Piped>
inline constexpr Stop stop_of = Piped::last == StageKind::output       ? Stop::output
                                : Piped::last >= StageKind::normaliser ? Stop::weights
                                                                  : Stop::scores;

/// Whether the normaliser is an expression, and not a softmax.
template <class Piped>
inline constexpr bool is_pointwise = false;
template <class... Stages>
inline constexpr bool is_pointwise<Pipeline<Stages...>> =
    ((Stages::kind == StageKind::normaliser && requires { Stages::tree; }) || ...);

template <class Piped>
consteval Caching caching_in() {
  const Caching of_keys = caching_of<typename FirstStage<Piped>::keys_type, ElementIn<Piped>>();
  if constexpr (Piped::last == StageKind::output) {
    return std::max(of_keys,
                    caching_of<typename LastStage<Piped>::values_type, ElementIn<Piped>>());
  } else {
    return of_keys;
  }
}

template <class Piped, class Out>
using TraitsOf = KernelTraits<ElementIn<Piped>, ElementOf<Out>, !FirstStage<Piped>::computes_scores,
                              stop_of<Piped>, is_pointwise<Piped>, caching_in<Piped>()>;

/// Whether a stage's tables of key or value vectors can stand beside the operands.
template <class Source, class S>
consteval bool vectors_match() {
  using T = ElementOf<typename Source::operand_type>;
  if constexpr (S::kind == StageKind::value_term) {
    return std::same_as<ElementOf<typename S::operand_type>, T>;
  } else if constexpr (requires { S::tree; }) {
    return projects_only<decltype(S::tree), std::conditional_t<Source::computes_scores, T, void>>;
  } else {
    return true;
  }
}

template <class Piped>
inline constexpr bool all_vectors_match = true;
template <class Source, class... Stages>
inline constexpr bool all_vectors_match<Pipeline<Source, Stages...>> =
    (vectors_match<Source, Stages>() && ...);

template <class Piped>
consteval bool values_match() {
  if constexpr (Piped::last == StageKind::output) {
    return Widens<typename LastStage<Piped>::values_type, ElementIn<Piped>>;
  } else {
    return true;
  }
}

template <class T, class Out>
concept OutputTypeOf = is_among<ElementOf<Out>, T, AccumulatorOf<T>>;

enum class Mistake {
  none,
  explained,
  pipeline,
  operand,
  source,
  unfinished,
  values,
  vectors,
  out,
  out_type,
  reach,
  ambiguous
};

template <class Space, class Given, class Out, bool AnyOutputType>
consteval Mistake mistake_in_lone_operand() {
  using View = decltype(Given::view);
  if constexpr (!FloatingView<View, 2, 4>) {
    return Mistake::operand;
  } else if constexpr (!(FloatingView<Out, 2, 4> && Writable<Out>)) {
    return Mistake::out;
  } else {
    if (!AnyOutputType && !OutputTypeOf<ElementOf<View>, Out>) return Mistake::out_type;
    return reaches<Space, Given> && reaches<Space, Out> ? Mistake::none : Mistake::reach;
  }
}

template <class Space, class Given, class Out, bool AnyOutputType>
consteval Mistake first_mistake() {
  if constexpr (is_staged<Given>) {
    return mistake_in_lone_operand<Space, Given, Out, AnyOutputType>();
  } else if constexpr (!Pipeable<Given>) {
    return Mistake::pipeline;
  } else {
    using Piped = PipelineOf<Given>;
    if constexpr (Piped::refused) {
      return Mistake::explained;
    } else if constexpr (Piped::first != StageKind::source) {
      return Mistake::source;
    } else if constexpr (!(FloatingView<Out, 2, 4> && Writable<Out>)) {
      return Mistake::out;
    } else {
      if (Piped::last == StageKind::value_term) return Mistake::unfinished;
      if (!values_match<Piped>()) return Mistake::values;
      if (!all_vectors_match<Piped>) return Mistake::vectors;
      if (!AnyOutputType && !OutputTypeOf<ElementIn<Piped>, Out>) return Mistake::out_type;
      if (!reaches<Space, Piped> || !reaches<Space, Out>) return Mistake::reach;
      return is_ambiguous<Piped> ? Mistake::ambiguous : Mistake::none;
    }
  }
}

/// Stops the compilation with the sentence for a fault.
template <Mistake Found>
void explain_mistake() {
  static_assert(Found != Mistake::pipeline,
                "heed: run takes a pipeline, such as Scores(q, k) | Softmax() | Values(v), and "
                "then its output.");
  static_assert(Found != Mistake::source,
                "heed: a pipeline that runs starts with Scores; put Scores(q, k) in front of it.");
  static_assert(
      Found != Mistake::operand,
      "heed: an operand is a floating-point View indexed (batch, head, position, feature).");
  static_assert(Found != Mistake::unfinished,
                "heed: RelativeValues adds to the output; follow it with Values(v).");
  static_assert(Found != Mistake::vectors,
                "heed: RelativeKeys needs Scores(q, k), and its table and that of RelativeValues "
                "have the element type of the operands; convert the table.");
  static_assert(Found != Mistake::values,
                "heed: v is double only if the operands of Scores are; convert v.");
  static_assert(Found != Mistake::out,
                "heed: the output is a writable floating-point View of rank 4, or of rank 2 for "
                "scores of rank 2.");
  static_assert(Found != Mistake::out_type,
                "heed: the output has the element type of the operands, or float if they have 16 "
                "bits; change its type.");
  expect_reach<Found != Mistake::reach>();
  static_assert(Found != Mistake::ambiguous,
                "heed: key_lengths alone leaves q_pos ambiguous; use .lengths for a padded batch "
                "or .cache_lengths for a cache, or add .query_lengths or .query_offset.");
}

/// A lowered tree, whose tables the host reads if it can, and else takes to hold `assumed`.
template <bool Readable, class Tree>
Tree as_seen_from_host(Tree tree, [[maybe_unused]] Contents assumed) {
  for_each_op(tree, [&]<class Op>([[maybe_unused]] Op& op) {
    if constexpr (is_table<Op> && !Readable) op.contents = assumed;
  });
  return tree;
}

/// Checks what depends on the expressions: their tables, their integers and their indices. Nothing
/// is refused for what a table on a device might hold.
template <bool Readable, class Piped, class Fused>
void check_formula(const Problem& problem, const Piped& pipeline, const Fused& fused) {
  using Real = typename Fused::Real;
  hana::for_each(pipeline.stages, [&]([[maybe_unused]] const auto& stage) {
    if constexpr (requires { stage.tree; }) {
      for_each_op(stage.tree, [&]<class Op>([[maybe_unused]] const Op& op) {
        if constexpr (is_lookup<Op>) check_table(problem, op.info, Readable);
        if constexpr (requires { &Op::check; }) {
          if (!Readable && problem.varies_by_sequence()) return;
          for_each_region(problem, Readable, [&](const Region& region) { op.check(region); });
        }
      });
      const auto tree = as_seen_from_host<Readable>(lower<Real>(stage.tree), Contents::zeros);
      for_each_region(problem, Readable, [&](const Region& region) {
        refuse_wrapping(stage.name, tree, region.box<Real>());
      });
    }
  });
  if constexpr (has_table<typename Fused::score_type> || has_table<typename Fused::mask_type> ||
                has_table<typename Fused::weight_type>) {
    check_lookups<Readable>(problem, fused);
  }
}

/// A pipeline's operands and settings, unchecked, and with no output.
template <class Piped>
Problem problem_of(const Piped& pipeline) {
  Problem problem;
  hana::for_each(pipeline.stages, [&]([[maybe_unused]] const auto& stage) {
    if constexpr (requires { stage.describe(problem); }) stage.describe(problem);
  });
  problem.broadcast_caches();
  return problem;
}

/// Throws Error if any value of a call is wrong. `Readable` is as below.
template <bool Readable, class Piped, class Fused>
void check_call(const Problem& problem, const Piped& pipeline, const Fused& fused) {
  check_problem(problem, Readable);
  hana::for_each(pipeline.stages, [&]([[maybe_unused]] const auto& stage) {
    if constexpr (requires { stage.check(problem, Readable); }) stage.check(problem, Readable);
  });
  if constexpr (Fused::has_expressions) check_formula<Readable>(problem, pipeline, fused);
}

/// Describes a call, and throws Error if any of its values is wrong. The contents of its Views are
/// `Readable` only for a host space: even in shared memory, a device may still be writing them.
/// `out` may be Absent.
template <bool Readable, class Piped, class Fused, class Out>
Problem checked_problem(const Piped& pipeline, const Fused& fused, const Out& out) {
  Problem problem = problem_of(pipeline);
  problem.out = array_of(out);
  check_call<Readable>(problem, pipeline, fused);
  return problem;
}

/// The same for an operand that runs alone.
template <bool Readable, class View, class Stages, class Offset, class Out>
Problem checked_problem(const Staged<View, Stages, Offset>& operand, const Out& out) {
  Problem problem;
  problem.q = array_of(operand);
  problem.out = array_of(out);
  problem.stop = Stop::operand;
  Setting<Setter::offset, Offset>{operand.first_position}.describe(problem);
  check_problem(problem, Readable);
  operand.stages.check({problem, Side::queries, Readable});
  return problem;
}

}  // namespace heed::detail
