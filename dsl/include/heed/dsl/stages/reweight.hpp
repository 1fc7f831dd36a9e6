#pragma once

#include "heed/detail/dsl/stages/formula_stage.hpp"
#include "heed/dsl/error.hpp"
#include "heed/dsl/ops/arithmetic.hpp"

namespace heed {
namespace detail {

/// A product that is 0 if the weight is, whatever the factor. Its derivative there is still the
/// factor, so that an earlier stage's factor can be learned from 0.
struct Weighted : Multiply {
  static constexpr const char* name = "weighted";

  template <class T>
  HEED_DETAIL_FUNCTION static T value(T weight, T factor) {
    return select<T>(weight == 0, 0, weight * factor);
  }

  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> weight, Interval<T> factor) {
    return hull(Multiply::bounds(weight, factor), Interval<T>{0, 0});
  }
};

}  // namespace detail

/// Multiplies each weight by `factor`, after the normaliser; lse does not change. A weight of 0
/// stays 0. The factor cannot read `score`: a kernel applies it before it knows the row's sum.
template <class Factor>
[[nodiscard]] auto Reweight([[maybe_unused]] const Factor& factor) {
  if constexpr (!detail::Term<Factor>) {
    static_assert(detail::never<Factor>,
                  "heed: Reweight takes a number or an expression, such as lookup(gates, head).");
    return detail::Refused{};
  } else if constexpr (detail::reads<std::remove_cvref_t<decltype(detail::tree_of(factor))>,
                                     detail::Input::score>) {
    static_assert(detail::never<Factor>,
                  "heed: Reweight's factor cannot read score; a function of the score belongs in "
                  "Modify or Activation.");
    return detail::Refused{};
  } else {
    if constexpr (std::floating_point<Factor>) {
      if (detail::is_nan(factor)) detail::fail("Reweight", {"factor is nan, expected a number"});
    }
    const auto weighted = detail::arithmetic<detail::Weighted>(placeholders::score, factor);
    return detail::make_stage<detail::StageKind::weight>(
        "Reweight", detail::convert<detail::Accumulator>(detail::tree_of(weighted)));
  }
}

}  // namespace heed
