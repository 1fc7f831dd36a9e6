#pragma once

// Refuses integer arithmetic that bounds cannot keep within its type.

#include <concepts>

#include "heed/detail/dsl/tree/bounds.hpp"
#include "heed/detail/dsl/tree/text.hpp"

namespace heed::detail {

[[noreturn]] void fail_wrapping(const char* stage, const Text& culprit, int bits);

template <Input Which, class T, class Real>
void refuse_wrapping(const char*, const Variable<Which, T>&, const Box<Real>&) {}

/// Children are checked first, so the error names the innermost operation at fault.
template <class T, class Op, class... Children, class Real>
void refuse_wrapping([[maybe_unused]] const char* stage, const Node<T, Op, Children...>& node,
                     [[maybe_unused]] const Box<Real>& box) {
  (refuse_wrapping(stage, child<Children::index>(node), box), ...);
  if constexpr (std::integral<T> && requires { requires Op::may_wrap; }) {
    if (bounds_of(node, box).irregular) fail_wrapping(stage, text_of(node), 8 * sizeof(T));
  }
}

}  // namespace heed::detail
