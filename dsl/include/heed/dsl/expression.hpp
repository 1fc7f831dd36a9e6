#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>

#include "heed/detail/dsl/ops/convert.hpp"
#include "heed/detail/dsl/ops/number.hpp"
#include "heed/detail/dsl/tree/node.hpp"
#include "heed/detail/dsl/tree/text.hpp"

namespace heed {

/// A formula in the placeholders, numbers and table reads. Its shape is its type, which `auto`
/// names; its numbers and tables are run-time values.
template <class Tree>
class Expression;

namespace detail {

template <class Tree>
const Tree& tree_of(const Expression<Tree>& expression);

/// One slip may ask several expressions for their values, as `c ? a : b` does. They all share this
/// one instantiation, and so give one error.
template <bool HasValue>
void expect_value() {
  static_assert(HasValue,
                "heed: an expression has no value until the kernel runs; write lookup(table, i) "
                "for table(i) or table[i], where(c, a, b) for ?: and if, exp(x) for std::exp(x) "
                "and its kin, and cast<T>(x) for a cast.");
}

}  // namespace detail

template <class Tree>
class Expression {
 public:
  constexpr explicit Expression(const Tree& tree) : tree_(tree) {}

  /// An expression is not a number. Code that takes it for one is let through as far as this, which
  /// says what to write. Otherwise the compiler would list every overload that does not match.
  operator double() const noexcept {
    detail::expect_value<detail::never<Tree>>();
    return 0;
  }

  /// Never defined. A View makes its stride the type of its index, on the way to that conversion.
  explicit Expression(std::size_t stride);

 private:
  friend const Tree& detail::tree_of<>(const Expression&);

  Tree tree_;
};

/// The expression as source text, such as "score + 0.5 * abs(q_pos - k_pos)".
template <class Tree>
std::string to_string(const Expression<Tree>& expression) {
  return detail::text_of(detail::tree_of(expression)).words;
}

namespace detail {

template <class Tree>
const Tree& tree_of(const Expression<Tree>& expression) {
  return expression.tree_;
}

template <Numeric T>
auto tree_of(T number) {
  return make_number<ExpressionType<T>>(number);
}

template <class T>
inline constexpr bool is_expression = false;
template <class Tree>
inline constexpr bool is_expression<Expression<Tree>> = true;

/// An expression or a number.
template <class T>
concept Term = is_expression<T> || Numeric<T>;

/// Arguments for an operation. At least one is an expression, so that Heed's functions never
/// compete with those of <cmath>, CUDA or anyone else.
template <class... Ts>
concept Terms = (Term<Ts> && ...) && (is_expression<Ts> || ...);

template <Term T>
using TypeOf = typename std::remove_cvref_t<decltype(tree_of(std::declval<const T&>()))>::type;

template <class T>
concept Condition = Term<T> && std::same_as<TypeOf<T>, bool>;

/// Stands in for an expression that a static_assert has refused. It passes for a condition and for
/// a number, so that one mistake gives one error.
inline auto refused_expression() { return Expression(tree_of(false)); }

/// `op` on the terms, each converted to `Argument`, as an expression of type `Result`.
template <class Result, class Argument, class Op, class... Ts>
auto operation(const Op& op, const Ts&... terms) {
  return Expression(make_node<Result>(op, convert<Argument>(tree_of(terms))...));
}

/// An operation on the terms' common type. A condition counts as 0 or 1.
template <class Op, class... Ts>
auto arithmetic(const Ts&... terms) {
  using T = Common<std::int32_t, TypeOf<Ts>...>;
  return operation<T, T>(Op{}, terms...);
}

}  // namespace detail

namespace placeholders {

/// The score as the stages so far have left it.
inline constexpr Expression score{detail::ScoreVariable<detail::Accumulator>{}};

inline constexpr Expression batch{detail::Variable<detail::Input::batch>{}};
inline constexpr Expression head{detail::Variable<detail::Input::head>{}};

/// The head of K and V that `head` reads.
inline constexpr Expression kv_head{detail::Variable<detail::Input::kv_head>{}};

/// Positions: row numbers plus the offsets.
inline constexpr Expression q_pos{detail::Variable<detail::Input::q_pos>{}};
inline constexpr Expression k_pos{detail::Variable<detail::Input::k_pos>{}};

/// Row numbers.
inline constexpr Expression q_index{detail::Variable<detail::Input::q_index>{}};
inline constexpr Expression k_index{detail::Variable<detail::Input::k_index>{}};

}  // namespace placeholders
}  // namespace heed
