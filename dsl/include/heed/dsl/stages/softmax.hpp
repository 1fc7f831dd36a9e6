#pragma once

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed {
namespace detail {

template <class Lse, class Sinks>
class SoftmaxStage {
 public:
  static constexpr StageKind kind = StageKind::normaliser;
  using lse_type = Lse;

  template <class Space>
  static constexpr bool within_reach = reaches<Space, Lse> && reaches<Space, Sinks>;

  SoftmaxStage(const Lse& lse, const Sinks& sinks) : lse_(lse), sinks_(sinks) {}

  /// Also writes each row's natural log-sum-exp, to a View indexed (batch, head, query). For scores
  /// of rank 2 it may have rank 1.
  template <class View>
  [[nodiscard]] auto lse([[maybe_unused]] const View& view) const {
    if constexpr (has_gradient<View>) {
      static_assert(never<View>,
                    "heed: lse is an output; pass its gradient to backward, after d_out.");
      return *this;
    } else if constexpr (FloatingView<View, 1, 3> && Writable<View>) {
      return SoftmaxStage<View, Sinks>(view, sinks_);
    } else {
      static_assert(never<View>,
                    "heed: lse takes a writable floating-point View indexed (batch, head, query).");
      return *this;
    }
  }

  /// Adds a logit for each head to the denominator, as gpt-oss does (after Xiao et al. 2024,
  /// "Efficient Streaming Language Models with Attention Sinks"). It has no value, is neither
  /// scaled nor masked, and is part of lse.
  template <class View>
  [[nodiscard]] auto sinks([[maybe_unused]] const View& logits) const {
    if constexpr (FloatingView<View, 1>) {
      return SoftmaxStage<Lse, View>(lse_, logits);
    } else {
      static_assert(never<View>,
                    "heed: sinks takes a rank-1 floating-point View, with a logit for each head.");
      return *this;
    }
  }

  const Lse& lse_view() const { return lse_; }
  const Sinks& sink_logits() const { return sinks_; }

 private:
  Lse lse_;
  Sinks sinks_;
};

}  // namespace detail

/// Turns each row's scores into weights that sum to 1. A row with no key, or with only scores of
/// -inf, has weights of 0.
[[nodiscard]] inline auto Softmax() {
  return detail::SoftmaxStage(detail::Absent{}, detail::Absent{});
}

}  // namespace heed
