#pragma once

// Fills in what an Explanation says of the formula, which is the same on every back end.

#include <concepts>
#include <string>
#include <vector>

#include "heed/detail/dsl/ops/confine.hpp"
#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/reference/explain/explanation.hpp"
#include "heed/dsl/ops/call.hpp"
#include "heed/dsl/ops/logic.hpp"

namespace heed::detail {

template <class Transforms>
void list_transforms([[maybe_unused]] std::vector<const char*>& names) {
  if constexpr (is_composed<Transforms>) {
    list_transforms<decltype(Transforms::first)>(names);
    list_transforms<decltype(Transforms::second)>(names);
  } else if constexpr (has_transforms<Transforms>) {
    names.push_back(Transforms::name);
  }
}

/// Adds a line for each stage that was fused into a tree. `input` is the name printed for the
/// placeholder `score`.
template <class Tree>
void list_stages([[maybe_unused]] const Tree& tree, [[maybe_unused]] const char* input,
                 [[maybe_unused]] std::vector<std::string>& lines) {
  if constexpr (requires { requires std::same_as<decltype(Tree::op), Then>; }) {
    list_stages(child<0>(tree), input, lines);
    list_stages(child<1>(tree), input, lines);
  } else if constexpr (requires { Tree::op; }) {
    lines.push_back(text_of(tree, {input}).words);
  }
}

template <class Fused>
void explain_formula(const Fused& fused, Explanation& explanation) {
  list_transforms<decltype(fused.transforms.queries)>(explanation.transforms[0]);
  list_transforms<decltype(fused.transforms.keys)>(explanation.transforms[1]);
  list_transforms<decltype(fused.transforms.values)>(explanation.transforms[2]);
  list_stages(fused.score, "score", explanation.score);
  list_stages(fused.weight, "weight", explanation.weight);
  if constexpr (Fused::masks)
    explanation.mask = text_of(fused.mask, source_text(explanation.problem)).words;
  if constexpr (Fused::has_value_term) explanation.value_row = text_of(fused.value_row).words;
  explanation.mask_reads_scores = reads<typename Fused::mask_type, Input::score>;
}

/// Among the conditions that a mask joins with &&, || and !, finds the one that most likely keeps
/// its bounds undecided over a box.
template <class T, class Op, class... Children, class Real>
void find_loose_condition(const Node<T, Op, Children...>& mask, const Box<Real>& box,
                          const Text& source, LooseCondition& loose_condition) {
  using Tree = Node<T, Op, Children...>;
  using enum LooseCondition::Cause;
  if (const Interval<bool> kept = bounds_of(mask, box); kept.lo == kept.hi) return;
  if constexpr (is_among<Op, And, Or, Not, Confine>) {
    (find_loose_condition(child<Children::index>(mask), box, source, loose_condition), ...);
  } else {
    auto cause = intervals;
    for_each_op(mask, [&]<class Inner>(const Inner&) { cause = is_table<Inner> ? table : cause; });
    cause = reads<Tree, Input::score> ? score : lacks_bounds<Tree> ? no_bounds : cause;
    if (cause > loose_condition.cause) loose_condition = {text_of(mask, source).words, cause};
  }
}

}  // namespace heed::detail
