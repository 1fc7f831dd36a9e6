#pragma once

// The derivative of a lowered tree, as another tree. So it is evaluated, hoisted and vectorised as
// any expression is.

#include <concepts>
#include <cstddef>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/dsl/tree/node.hpp"
#include "heed/detail/dsl/tree/value.hpp"

namespace heed::detail {

/// The derivative of an operation in one of its children.
template <class Real, class Op, int Index>
struct PartialDerivative {
  template <class... Arguments>
  HEED_DETAIL_FUNCTION Real value(Arguments... arguments) const {
    return static_cast<Real>(op.template derivative<Index>(arguments...));
  }

  Op op;
};

/// The chain rule's product. What is multiplied by 0 has no effect, even if it is not finite, as on
/// a masked pair or in a branch not taken.
struct Chain {
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return select<T>(either(a == 0, b == 0), 0, a * b);
  }
};

struct SumOfPaths {
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T a, T b) {
    return a + b;
  }
};

template <class T, int Value>
struct Constant {
  HEED_DETAIL_FUNCTION static T value() { return Value; }
};

/// Turns Zero and One into constant trees, and leaves any other tree as it is.
template <class Real, class Tree>
auto as_tree([[maybe_unused]] const Tree& tree) {
  if constexpr (std::same_as<Tree, Zero> || std::same_as<Tree, One>) {
    return make_node<Real>(Constant<Real, std::same_as<Tree, One> ? 1 : 0>{});
  } else {
    return tree;
  }
}

template <class Real, class A, class B>
auto chained([[maybe_unused]] const A& a, [[maybe_unused]] const B& b) {
  if constexpr (std::same_as<A, Zero> || std::same_as<B, One>) {
    return a;
  } else if constexpr (std::same_as<B, Zero> || std::same_as<A, One>) {
    return b;
  } else {
    return make_node<Real>(Chain{}, a, b);
  }
}

/// A gradient, taken through a derivative that is a tree or One.
template <class Tree, class Real>
HEED_DETAIL_FUNCTION Real times([[maybe_unused]] const Tree& derivative,
                                [[maybe_unused]] const Point<Real>& at, Real gradient) {
  if constexpr (std::same_as<Tree, One>) {
    return gradient;
  } else {
    return Chain::value(value_of(derivative, at), gradient);
  }
}

template <class Real>
Zero summed() {
  return {};
}

template <class Real, class First, class... Rest>
auto summed([[maybe_unused]] const First& first, const Rest&... rest) {
  [[maybe_unused]] auto others = summed<Real>(rest...);
  if constexpr (std::same_as<First, Zero>) {
    return others;
  } else if constexpr (std::same_as<decltype(others), Zero>) {
    return first;
  } else {
    return make_node<Real>(SumOfPaths{}, as_tree<Real>(first), as_tree<Real>(others));
  }
}

template <class Real, class Tree>
auto derivative_in_score(const Tree& tree);

/// The derivative of a floating-point node in a child. An operation's rule is asked for only here,
/// and so only where a gradient flows.
template <class Real, std::size_t Index, class T, class Op, class... Children>
auto derivative_in_child([[maybe_unused]] const Node<T, Op, Children...>& node) {
  if constexpr (std::same_as<Op, Then>) {
    if constexpr (Index == 0) {
      return after(child<0>(node), derivative_in_score<Real>(child<1>(node)));
    } else {
      return One{};
    }
  } else {
    using Rule =
        decltype(node.op.template derivative<Index>(typename Children::tree_type::type{}...));
    if constexpr (std::same_as<Rule, Zero> || std::same_as<Rule, One>) {
      return Rule{};
    } else {
      return make_node<Real>(PartialDerivative<Real, Op, Index>{node.op},
                             child<Children::index>(node)...);
    }
  }
}

template <class Real, std::size_t Index, class Tree>
auto derivative_through(const Tree& node) {
  auto inner = derivative_in_score<Real>(child<Index>(node));
  if constexpr (std::same_as<decltype(inner), Zero>) {
    return inner;
  } else {
    return chained<Real>(derivative_in_child<Real, Index>(node), inner);
  }
}

template <class Real, class T, class Op, class... Children>
auto derivative_of_node(const Node<T, Op, Children...>& node) {
  if constexpr (std::same_as<Op, Then>) {
    return derivative_through<Real, 0>(node);  // the second child's score is another
  } else {
    return summed<Real>(derivative_through<Real, Children::index>(node)...);
  }
}

/// The derivative of a tree with respect to its `score`: a tree, Zero or One.
template <class Real, class Tree>
auto derivative_in_score([[maybe_unused]] const Tree& tree) {
  if constexpr (!std::floating_point<typename Tree::type> || !reads<Tree, Input::score>) {
    return Zero{};
  } else if constexpr (std::same_as<Tree, ScoreVariable<Real>>) {
    return One{};
  } else {
    return derivative_of_node<Real>(tree);
  }
}

}  // namespace heed::detail
