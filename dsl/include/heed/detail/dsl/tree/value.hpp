#pragma once

// The value of a lowered tree at one pair of a query and a key.

#include <cstdint>

#include "heed/detail/dsl/tree/node.hpp"

namespace heed::detail {

template <class Real>
using Point = Inputs<Real, std::int32_t>;

// `At` is a Point, or whatever a back end's own leaves need, so long as it has a `score`.

template <Input Which, class T, class At>
HEED_DETAIL_FUNCTION T value_of(const Variable<Which, T>&, const At& at) {
  if constexpr (Which == Input::score) {
    return at.score;
  } else {
    return at[Which];
  }
}

template <class T, class Op, class... Children, class At>
HEED_DETAIL_FUNCTION T value_of(const Node<T, Op, Children...>& node,
                                [[maybe_unused]] const At& at) {
  return node.op.value(value_of(child<Children::index>(node), at)...);
}

template <class T, class First, class Second, class At>
HEED_DETAIL_FUNCTION T value_of(const BinaryNode<T, Then, First, Second>& node, const At& at) {
  At next = at;
  next.score = value_of(child<0>(node), at);
  return value_of(child<1>(node), next);
}

}  // namespace heed::detail
