#pragma once

#include <concepts>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps the keys at positions below `length`: a number, or a View with one for each sequence.
/// A prefix language model (Raffel et al. 2020, "Exploring the Limits of Transfer Learning") is
/// `(CausalMask() || PrefixMask(n))`.
template <class Length>
[[nodiscard]] auto PrefixMask([[maybe_unused]] const Length& length) {
  using namespace placeholders;
  if constexpr (std::integral<Length>) {
    return Mask(k_pos < authoring::checked_count("PrefixMask", "length", length, 0));
  } else if constexpr (authoring::IntegerView<Length, 1>) {
    return Mask(k_pos <
                lookup(named_table("PrefixMask", "length", length, {TableAxis::batches}), batch));
  } else {
    static_assert(authoring::never<Length>,
                  "heed: PrefixMask takes an integer, or a rank-1 View of integers with one for "
                  "each batch item.");
    return authoring::Refused{};
  }
}

}  // namespace heed
