#pragma once

#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Keeps the square blocks of `size` positions whose entry is true or not 0 (Child et al. 2019,
/// "Generating Long Sequences with Sparse Transformers"). `blocks` is indexed (batch, head,
/// q_pos / size, k_pos / size). The first two axes may be left out, or have extent 1.
template <class View>
[[nodiscard]] auto BlockMask([[maybe_unused]] const View& blocks,
                             [[maybe_unused]] std::int64_t size) {
  using namespace placeholders;
  if constexpr (authoring::IntegerView<View, 2, 3, 4>) {
    using enum TableAxis;
    const int side = authoring::checked_count("BlockMask", "size", size, 1);
    const auto table = named_table("BlockMask", "blocks", blocks, {batches, heads, any, any});
    return Mask(cast<bool>(
        authoring::lookup_from_right(table.broadcast(), batch, head, q_pos / side, k_pos / side)));
  } else {
    static_assert(authoring::never<View>,
                  "heed: BlockMask takes a View of bool or integers, of rank 2 to 4.");
    return authoring::Refused{};
  }
}

}  // namespace heed
