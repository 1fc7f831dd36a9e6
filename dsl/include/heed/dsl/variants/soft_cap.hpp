#pragma once

#include <limits>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Squeezes the score smoothly into (-cap, cap), as Gemma 2 does. It acts on the score as it
/// stands: write a bias after it for Gemma's and FlashAttention's order, and before it for
/// FlashInfer's.
[[nodiscard]] inline auto SoftCap(double cap) {
  using namespace placeholders;
  const bool valid =
      cap >= std::numeric_limits<float>::min() && cap <= std::numeric_limits<float>::max();
  if (!valid) authoring::fail("SoftCap", {"cap is ", cap, ", expected a positive, finite float"});
  return Modify(cap * tanh(score * (1 / cap)));
}

}  // namespace heed
