#pragma once

// A tree, written as a user would write it.

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include "heed/detail/dsl/tree/node.hpp"

namespace heed::detail {

/// How tightly a piece of text binds, loosest first, as in C++. Few readers know where the bitwise
/// operators and shifts stand, so they are never written beside another without parentheses.
enum class Binding {
  bitwise,
  disjunction,
  conjunction,
  equality,
  order,
  sum,
  product,
  prefix,
  atom
};

struct Text {
  std::string words;
  Binding binding = Binding::atom;
};

Text input_text(Input input);
Text number_text(bool number);
Text number_text(std::int32_t number);
Text number_text(std::int64_t number);
Text number_text(float number);
Text number_text(double number);

/// An operator if `name` is one of C++'s, with only the parentheses that it needs; else a call.
Text operation_text(std::string_view name, std::initializer_list<Text> operands);

/// `score` is what to write for the score.
template <Input Which, class T>
Text text_of(const Variable<Which, T>&, const Text& score = input_text(Input::score)) {
  return Which == Input::score ? score : input_text(Which);
}

/// An operation that has no `name` writes itself, with `text`.
template <class T, class Op, class... Children>
[[gnu::cold]] Text text_of(const Node<T, Op, Children...>& node,
                           [[maybe_unused]] const Text& score = input_text(Input::score)) {
  if constexpr (std::same_as<Op, Then>) {
    return text_of(child<1>(node), text_of(child<0>(node), score));
  } else if constexpr (requires { Op::name; }) {
    return operation_text(Op::name, {text_of(child<Children::index>(node), score)...});
  } else {
    return node.op.text(text_of(child<Children::index>(node), score)...);
  }
}

}  // namespace heed::detail
