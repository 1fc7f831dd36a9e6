#pragma once

#include <concepts>
#include <string>

#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

/// Rounds to a narrower floating-point type, and widens again.
template <class Narrow>
struct RoundTo {
  static Text text(const Text& x) {
    return operation_text(std::string("cast<") + info_of(element_of<Narrow>).name + ">", {x});
  }

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return static_cast<T>(static_cast<Narrow>(x));
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return {value(x.lo), value(x.hi), x.irregular};
  }

  /// As if it did not round, as in PyTorch.
  template <int, class T>
  HEED_DETAIL_FUNCTION static One derivative(T) {
    return {};
  }
};

}  // namespace detail

/// Converts an expression.
///
/// To bool: whether it is not 0. To an integer type: to the signed 32- or 64-bit integer that holds
/// that type, rounding toward zero and saturating, with NaN as 0. To double: double from there on,
/// even in a float kernel. To a narrower floating-point type: rounded to it, and then of the
/// accumulation type, so a `cast<float>` does not make a double kernel less precise than it says.
template <class T, class Tree>
auto cast(const Expression<Tree>& x) {
  using detail::Accumulator, detail::convert, detail::tree_of;
  if constexpr (std::integral<T>) {
    return Expression(convert<detail::ExpressionType<T>>(tree_of(x)));
  } else if constexpr (std::same_as<T, double>) {
    return Expression(convert<double>(tree_of(x)));
  } else if constexpr (detail::Floating<T>) {
    return detail::operation<Accumulator, Accumulator>(detail::RoundTo<T>{}, x);
  } else {
    static_assert(
        detail::never<T>,
        "heed: cast converts to bool, an integer type, float, double, float16 or bfloat16.");
    return x;
  }
}

}  // namespace heed
