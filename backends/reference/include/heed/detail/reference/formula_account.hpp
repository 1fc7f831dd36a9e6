#pragma once

// The part of an Account that is the same on every back end.

#include <concepts>
#include <string>
#include <vector>

#include "heed/detail/dsl/ops/confine.hpp"
#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/reference/account.hpp"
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

/// A line for each stage that was fused into a tree. `input` is what they call its `score`.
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
void account_for_formula(const Fused& fused, Account& account) {
  list_transforms<decltype(fused.transforms.queries)>(account.transforms[0]);
  list_transforms<decltype(fused.transforms.keys)>(account.transforms[1]);
  list_transforms<decltype(fused.transforms.values)>(account.transforms[2]);
  list_stages(fused.score, "score", account.score);
  list_stages(fused.weight, "weight", account.weight);
  if constexpr (Fused::masks)
    account.mask = text_of(fused.mask, source_text(account.problem)).words;
  if constexpr (Fused::has_value_term) account.value_row = text_of(fused.value_row).words;
  account.mask_reads_scores = reads<typename Fused::mask_type, Input::score>;
}

/// Of the conditions that a mask joins, the likeliest reason that it is in doubt over a box.
template <class T, class Op, class... Children, class Real>
void find_suspect(const Node<T, Op, Children...>& mask, const Box<Real>& box, const Text& source,
                  Suspect& suspect) {
  using Tree = Node<T, Op, Children...>;
  using enum Suspect::Cause;
  if (const Interval<bool> kept = bounds_of(mask, box); kept.lo == kept.hi) return;
  if constexpr (is_among<Op, And, Or, Not, Confine>) {
    (find_suspect(child<Children::index>(mask), box, source, suspect), ...);
  } else {
    auto cause = intervals;
    for_each_op(mask, [&]<class Inner>(const Inner&) { cause = is_table<Inner> ? table : cause; });
    cause = reads<Tree, Input::score> ? score : lacks_bounds<Tree> ? no_bounds : cause;
    if (cause > suspect.cause) suspect = {text_of(mask, source).words, cause};
  }
}

}  // namespace heed::detail
