#pragma once

// Bounds on a lowered tree over a box of inputs, by interval arithmetic.

#include <cstdint>

#include "heed/detail/dsl/tree/node.hpp"
#include "heed/dsl/interval.hpp"

namespace heed::detail {

template <class Real>
using Box = Inputs<Interval<Real>, Interval<std::int32_t>>;

template <Input Which, class T, class Real>
HEED_DETAIL_FUNCTION Interval<T> bounds_of(const Variable<Which, T>&, const Box<Real>& box) {
  if constexpr (Which == Input::score) {
    return box.score;
  } else {
    return box[Which];
  }
}

template <class T, class Op, class... Children, class Real>
HEED_DETAIL_FUNCTION Interval<T> bounds_of(const Node<T, Op, Children...>& node,
                                           [[maybe_unused]] const Box<Real>& box) {
  return node.op.bounds(bounds_of(child<Children::index>(node), box)...);
}

template <class T, class First, class Second, class Real>
HEED_DETAIL_FUNCTION Interval<T> bounds_of(const BinaryNode<T, Then, First, Second>& node,
                                           const Box<Real>& box) {
  Box<Real> next = box;
  next.score = bounds_of(child<0>(node), box);
  return bounds_of(child<1>(node), next);
}

}  // namespace heed::detail
