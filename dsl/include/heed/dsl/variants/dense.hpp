#pragma once

#include "heed/dsl/authoring.hpp"

namespace heed {
namespace builtin_impl {

using namespace authoring;

template <class View>
auto dense_entry(const char* stage, const char* argument, const View& view) {
  using namespace placeholders;
  using enum TableAxis;
  const auto table = named_table(stage, argument, view, {batches, heads, queries, keys});
  return lookup_from_right(table.broadcast(), batch, head, q_index, k_index);
}

}  // namespace builtin_impl

/// Keeps the pairs whose entry is true or not 0, as a boolean `attn_mask` does in PyTorch's
/// scaled_dot_product_attention. `kept` is indexed by row number, (batch, head, query, key), and is
/// broadcast from the right as in NumPy: it has rank 2 to 4, and any extent may be 1.
template <class View>
[[nodiscard]] auto DenseMask([[maybe_unused]] const View& kept) {
  if constexpr (authoring::IntegerView<View, 2, 3, 4>) {
    return Mask(cast<bool>(builtin_impl::dense_entry("DenseMask", "mask", kept)));
  } else {
    static_assert(authoring::never<View>,
                  "heed: DenseMask takes a View of bool or integers, of rank 2 to 4; an additive "
                  "mask belongs in DenseBias.");
    return authoring::Refused{};
  }
}

/// Adds a pair's entry, as a floating-point `attn_mask` does. It is indexed as for DenseMask.
template <class View>
[[nodiscard]] auto DenseBias([[maybe_unused]] const View& bias) {
  if constexpr (authoring::FloatingView<View, 2, 3, 4>) {
    return Bias(builtin_impl::dense_entry("DenseBias", "bias", bias));
  } else {
    static_assert(authoring::never<View>,
                  "heed: DenseBias takes a floating-point View of rank 2 to 4.");
    return authoring::Refused{};
  }
}

}  // namespace heed
