#pragma once

#include <concepts>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps the pairs within one chunk of `size` positions, counted from position 0 (the local
/// attention of Parmar et al. 2018, "Image Transformer"; with CausalMask, Llama 4's).
[[nodiscard]] auto ChunkMask(std::integral auto size) {
  using namespace placeholders;
  const int length = authoring::checked_count("ChunkMask", "size", size, 1);
  return Mask(q_pos / length == k_pos / length);
}

}  // namespace heed
