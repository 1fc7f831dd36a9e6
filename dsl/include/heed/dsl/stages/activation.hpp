#pragma once

#include "heed/dsl/ops/comparison.hpp"
#include "heed/dsl/ops/logic.hpp"
#include "heed/dsl/stages/modify.hpp"

namespace heed {

/// A normaliser in place of Softmax: each weight is `formula` of its own score, and rows are not
/// normalised. A masked pair, or a score of -inf, weighs 0.
template <class Formula>
[[nodiscard]] auto Activation([[maybe_unused]] const Formula& formula) {
  if constexpr (detail::ScoreTerm<Formula>) {
    const auto weight = where(placeholders::score == detail::lowest<double>, 0.0, formula);
    return detail::make_stage<detail::StageKind::normaliser>(
        "Activation", detail::convert<detail::Accumulator>(detail::tree_of(weight)));
  } else {
    static_assert(detail::never<Formula>,
                  "heed: Activation takes a numeric expression, such as max(score, 0); a condition "
                  "belongs in Mask.");
    return detail::Refused{};
  }
}

}  // namespace heed
