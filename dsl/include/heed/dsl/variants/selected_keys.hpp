#pragma once

#include <concepts>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps the keys that an indexer chose for each query, as in DeepSeek's sparse attention, NSA
/// (Yuan et al. 2025, "Native Sparse Attention") and MoBA (Lu et al. 2025, "Mixture of Block
/// Attention for Long-Context LLMs").
///
/// `indices` is (batch, heads or KV heads or 1, queries, n). Entry i names the rows of K from
/// `i * block` to `(i + 1) * block - 1`, and a negative one names none. Order and repeats do not
/// matter. Time follows the keys that are named.
template <class View>
[[nodiscard]] auto SelectedKeys([[maybe_unused]] const View& indices,
                                [[maybe_unused]] std::int64_t block = 1) {
  if constexpr (requires {
                  requires authoring::IntegerView<View, 4>;
                  requires !std::same_as<typename View::non_const_value_type, bool>;
                }) {
    return authoring::ListedKeys(named_table("SelectedKeys", "indices", indices), block);
  } else {
    static_assert(authoring::never<View>,
                  "heed: SelectedKeys takes a View of integers, indexed (batch, head, query, n).");
    return authoring::Refused{};
  }
}

}  // namespace heed
