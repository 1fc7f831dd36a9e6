#pragma once

// Lowering fixes a tree's accumulation type and strips it of Views. What is left is trivially
// copyable, fit for a kernel's arguments, and valid while the original lives.

#include <concepts>
#include <type_traits>

#include "heed/detail/dsl/tree/node.hpp"

namespace heed::detail {

template <class T, class Real>
using Lowered = std::conditional_t<std::same_as<T, Accumulator>, Real, T>;

template <class Real, Input Which, class T>
Variable<Which, Lowered<T, Real>> lower(const Variable<Which, T>&) {
  return {};
}

/// An operation that depends on its result type, or holds a View, has a `lower` of its own.
template <class Real, class T, class Op, class... Children>
auto lower(const Node<T, Op, Children...>& node) {
  using Result = Lowered<T, Real>;
  if constexpr (requires { node.op.template lower<Result>(); }) {
    return make_node<Result>(node.op.template lower<Result>(),
                             lower<Real>(child<Children::index>(node))...);
  } else {
    return make_node<Result>(node.op, lower<Real>(child<Children::index>(node))...);
  }
}

}  // namespace heed::detail
