#pragma once

// What a tree depends on, found from its type alone.

#include <concepts>
#include <limits>

#include "heed/detail/dsl/tree/node.hpp"

namespace heed::detail {

/// Whether the tree mentions any of the inputs.
template <class Tree, Input... Wanted>
inline constexpr bool reads = false;

template <Input Which, class T, Input... Wanted>
inline constexpr bool reads<Variable<Which, T>, Wanted...> = ((Which == Wanted) || ...);

template <class T, class Op, class... Children, Input... Wanted>
inline constexpr bool reads<Node<T, Op, Children...>, Wanted...> =
    (reads<typename Children::tree_type, Wanted...> || ...);

template <class Tree>
inline constexpr bool reads_query = reads<Tree, Input::q_pos, Input::q_index>;
template <class Tree>
inline constexpr bool reads_key = reads<Tree, Input::k_pos, Input::k_index>;

/// Composes two stages: `tree`, with its `score` standing for the value of `before`.
template <class Before, class Tree>
auto after([[maybe_unused]] const Before& before, const Tree& tree) {
  constexpr bool changed = !std::same_as<Before, ScoreVariable<typename Before::type>>;
  if constexpr (changed && reads<Tree, Input::score>) {
    return make_node<typename Tree::type>(Then{}, before, tree);
  } else {
    return tree;
  }
}

/// The drift of a tree is d if moving both the query and the key on by one adds exactly d to it.
/// So one with a drift of 0 depends on the two only through their distance.
inline constexpr int uneven_drift = std::numeric_limits<int>::min();

template <class Op, bool Exact, int... Drifts>
consteval int drift_of_operation() {
  if constexpr (((Drifts == 0) && ...)) {
    return 0;
  } else if constexpr (Exact && ((Drifts != uneven_drift) && ...) && requires { &Op::drift; }) {
    return Op::drift(Drifts...);
  } else {
    return uneven_drift;
  }
}

template <class Tree>
inline constexpr int drift_of = reads<Tree, Input::score> ? uneven_drift
                                : reads<Tree, Input::batch, Input::head, Input::kv_head> ? 0
                                                                                         : 1;

// Floating-point arithmetic is not exact: it rounds differently at different positions.
template <class T, class Op, class... Children>
inline constexpr int drift_of<Node<T, Op, Children...>> =
    drift_of_operation<Op, (std::integral<typename Children::tree_type::type> && ...),
                       drift_of<typename Children::tree_type>...>();

/// What a tree varies with, within one head of one sequence.
enum class Dependence { nothing, query, key, distance, pair };

template <class Tree>
consteval Dependence dependence_of() {
  constexpr bool on_query = reads_query<Tree>;
  constexpr bool on_key = reads_key<Tree>;
  if (reads<Tree, Input::score>) return Dependence::pair;
  if (on_query && on_key) return drift_of<Tree> == 0 ? Dependence::distance : Dependence::pair;
  if (on_query) return Dependence::query;
  return on_key ? Dependence::key : Dependence::nothing;
}

}  // namespace heed::detail
