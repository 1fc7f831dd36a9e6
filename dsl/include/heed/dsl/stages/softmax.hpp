#pragma once

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed {
namespace detail {

template <class Lse, class Sinks, class RowMax>
class SoftmaxStage {
 public:
  static constexpr StageKind kind = StageKind::normaliser;
  using lse_type = Lse;

  template <class Space>
  static constexpr bool within_reach =
      reaches<Space, Lse> && reaches<Space, Sinks> && reaches<Space, RowMax>;

  SoftmaxStage(const Lse& lse, const Sinks& sinks, const RowMax& row_max)
      : lse_(lse), sinks_(sinks), row_max_(row_max) {}

  /// Also writes each row's natural log-sum-exp, to a View indexed (batch, head, query). For scores
  /// of rank 2 it may have rank 1.
  template <class View>
  [[nodiscard]] auto lse([[maybe_unused]] const View& view) const {
    if constexpr (has_gradient<View>) {
      static_assert(never<View>,
                    "heed: lse is an output; pass its gradient to backward, after d_out.");
      return *this;
    } else if constexpr (FloatingView<View, 1, 3> && Writable<View>) {
      return SoftmaxStage<View, Sinks, RowMax>(view, sinks_, row_max_);
    } else {
      static_assert(never<View>,
                    "heed: lse takes a writable floating-point View indexed (batch, head, query).");
      return *this;
    }
  }

  /// Also writes each row's greatest score, as QK-clip needs (Kimi Team 2025, "Kimi K2"), to a View
  /// like that of lse. It is -inf for a row with no key. A sink is no score.
  template <class View>
  [[nodiscard]] auto row_max([[maybe_unused]] const View& view) const {
    if constexpr (!has_gradient<View> &&
                  requires { requires FloatingView<View, 1, 3> && Writable<View>; }) {
      return SoftmaxStage<Lse, Sinks, View>(lse_, sinks_, view);
    } else {
      static_assert(never<View>,
                    "heed: row_max takes a writable floating-point View indexed (batch, head, "
                    "query), and has no gradient.");
      return *this;
    }
  }

  /// Adds a logit for each head to the denominator, as gpt-oss does (after Xiao et al. 2024,
  /// "Efficient Streaming Language Models with Attention Sinks"). It has no value, is neither
  /// scaled nor masked, and is part of lse.
  template <class View>
  [[nodiscard]] auto sinks([[maybe_unused]] const View& logits) const {
    if constexpr (FloatingView<View, 1>) {
      return SoftmaxStage<Lse, View, RowMax>(lse_, logits, row_max_);
    } else {
      static_assert(never<View>,
                    "heed: sinks takes a rank-1 floating-point View, with a logit for each head.");
      return *this;
    }
  }

  const Lse& lse_view() const { return lse_; }
  const RowMax& row_max_view() const { return row_max_; }
  const Sinks& sink_logits() const { return sinks_; }

 private:
  Lse lse_;
  Sinks sinks_;
  RowMax row_max_;
};

}  // namespace detail

/// Turns each row's scores into weights that sum to 1. A row with no key, or with only scores of
/// -inf, has weights of 0.
[[nodiscard]] inline auto Softmax() {
  return detail::SoftmaxStage(detail::Absent{}, detail::Absent{}, detail::Absent{});
}

}  // namespace heed
