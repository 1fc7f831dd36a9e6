#pragma once

#include <cmath>
#include <concepts>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Weighs each pair by `sigmoid(score + bias)` (Ramapuram et al. 2025, "Theory, Analysis, and Best
/// Practices for Sigmoid Self-Attention", who set the bias to minus the log of the length). The
/// bias is a number or an expression.
template <authoring::Term Shift = double>
[[nodiscard]] auto Sigmoid(const Shift& bias = {}) {
  if constexpr (std::floating_point<Shift>) {
    if (std::isnan(bias))
      authoring::fail("Sigmoid", {"bias is ", static_cast<double>(bias), ", expected a number"});
  }
  return Activation(sigmoid(placeholders::score + bias));
}

/// Weighs each pair by `max(score, 0)` (Wortsman et al. 2023, "Replacing softmax with ReLU in
/// Vision Transformers", who also divide by the length: follow it with `Reweight(1.0 / length)`).
template <class Zero = int>  // a template, so that only the files that use it compile it
[[nodiscard]] auto Relu() {
  return Activation(max(placeholders::score, Zero{}));
}

}  // namespace heed
