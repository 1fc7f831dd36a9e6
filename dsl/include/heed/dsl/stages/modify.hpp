#pragma once

#include <concepts>

#include "heed/detail/dsl/stages/formula_stage.hpp"
#include "heed/dsl/ops/arithmetic.hpp"

namespace heed {
namespace detail {

template <class T>
concept ScoreTerm = Term<T> && (!Condition<T> || std::same_as<T, decltype(refused_expression())>);

}  // namespace detail

/// The score becomes `formula`, an expression or a number.
template <class Formula>
[[nodiscard]] auto Modify(const Formula& formula) {
  if constexpr (detail::ScoreTerm<Formula>) {
    return detail::make_stage<detail::StageKind::score>(
        "Modify", detail::convert<detail::Accumulator>(detail::tree_of(formula)));
  } else {
    static_assert(
        detail::never<Formula>,
        "heed: Modify takes a numeric expression, such as 2 * score; a condition belongs in Mask.");
    return detail::Refused{};
  }
}

/// The score gains `formula`, an expression or a number.
template <class Formula>
[[nodiscard]] auto Bias(const Formula& formula) {
  if constexpr (detail::ScoreTerm<Formula>) {
    return detail::make_stage<detail::StageKind::score>(
        "Bias",
        detail::convert<detail::Accumulator>(detail::tree_of(placeholders::score + formula)));
  } else {
    static_assert(detail::never<Formula>,
                  "heed: Bias takes a numeric expression, such as lookup(table, k_pos); a "
                  "condition belongs in Mask.");
    return detail::Refused{};
  }
}

}  // namespace heed
