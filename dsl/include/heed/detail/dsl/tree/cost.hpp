#pragma once

#include "heed/detail/dsl/tree/node.hpp"

namespace heed::detail {

template <class Op>
consteval int cost_of_operation() {
  if constexpr (requires { Op::cost; }) {
    return Op::cost;
  } else {
    return 1;
  }
}

/// Roughly how many additions one evaluation of a tree is worth.
template <class Tree>
inline constexpr int cost_of = 0;

template <class T, class Op, class... Children>
inline constexpr int cost_of<Node<T, Op, Children...>> =
    sizeof...(Children) == 0
        ? 0
        : (cost_of_operation<Op>() + ... + cost_of<typename Children::tree_type>);

}  // namespace heed::detail
