#pragma once

#include <cstdint>

#include "heed/detail/variants/clipped_distance.hpp"
#include "heed/dsl/authoring.hpp"

namespace heed {

/// Adds a learned bias for each distance, clipped at `max_dist` (the scalar form of Shaw et al.
/// 2018, "Self-Attention with Relative Position Representations"). The distance is key minus query,
/// and `table` runs from -max_dist to +max_dist: (2 * max_dist + 1), or that for each head.
template <class Table>
[[nodiscard]] auto RelativeBias([[maybe_unused]] const Table& table,
                                [[maybe_unused]] std::int64_t max_dist) {
  using namespace placeholders;
  if constexpr (authoring::FloatingView<Table, 1, 2>) {
    const auto entry =
        builtin_impl::clipped_distance("RelativeBias", table.extent(Table::rank - 1), max_dist);
    const auto biases =
        named_table("RelativeBias", "table", table, {TableAxis::heads, TableAxis::any});
    return Bias(authoring::lookup_from_right(biases, head, entry));
  } else {
    static_assert(authoring::never<Table>,
                  "heed: RelativeBias takes a floating-point View of shape (2 * max_dist + 1) or "
                  "(heads, 2 * max_dist + 1).");
    return authoring::Refused{};
  }
}

}  // namespace heed
