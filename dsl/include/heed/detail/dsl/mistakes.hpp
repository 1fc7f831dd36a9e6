#pragma once

// The mistakes in a call that its types show, and the one sentence for each.

#include <concepts>
#include <type_traits>

#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/pipeline_traits.hpp"

namespace heed::detail {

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

template <class Space, class Argument, class Out, bool AnyOutputType>
consteval Mistake mistake_in_lone_operand() {
  using View = decltype(Argument::view);
  if constexpr (!FloatingView<View, 2, 4>) {
    return Mistake::operand;
  } else if constexpr (!(FloatingView<Out, 2, 4> && Writable<Out>)) {
    return Mistake::out;
  } else {
    if (!AnyOutputType && !OutputTypeOf<ElementOf<View>, Out>) return Mistake::out_type;
    return reaches<Space, Argument> && reaches<Space, Out> ? Mistake::none : Mistake::reach;
  }
}

template <class Space, class Argument, class Out, bool AnyOutputType>
consteval Mistake first_mistake() {
  if constexpr (is_staged<Argument>) {
    return mistake_in_lone_operand<Space, Argument, Out, AnyOutputType>();
  } else if constexpr (!Pipeable<Argument>) {
    return Mistake::pipeline;
  } else {
    using Piped = PipelineOf<Argument>;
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

/// Stops the compilation with the sentence for a mistake.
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
                "heed: RelativeValues adds to the output; follow it with Values(v). "
                "So does any ValueTerm.");
  static_assert(Found != Mistake::vectors,
                "heed: RelativeKeys needs Scores(q, k), and its table and that of RelativeValues "
                "have the element type of the operands; convert the table. "
                "The same holds for any query_product and ValueTerm.");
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

}  // namespace heed::detail
