#pragma once

#include <concepts>

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/detail/dsl/stages/operand.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed {
namespace detail {

template <class View>
struct ValuesStage {
  static constexpr StageKind kind = StageKind::output;
  using operand_type = ViewIn<View>;
  using values_type = View;

  template <class Space>
  static constexpr bool within_reach = reaches<Space, View>;

  View v;
};

}  // namespace detail

/// Ends a pipeline with the weights times `v`, which is indexed (batch, head, position, feature).
/// After scores of rank 2 it may be (position, feature).
template <class View>
[[nodiscard]] auto Values([[maybe_unused]] const View& v) {
  if constexpr (std::same_as<View, detail::Absent>) {
    return detail::Refused{};
  } else if constexpr (detail::CacheOperand<View, 2, 4>) {
    return detail::ValuesStage<View>{v};
  } else {
    static_assert(detail::never<View>,
                  "heed: Values takes a rank-4 View, (batch, head, position, feature), "
                  "of " HEED_DETAIL_FLOATING_TYPES "; it may be Paged or Quantized.");
    return detail::Refused{};
  }
}

}  // namespace heed
