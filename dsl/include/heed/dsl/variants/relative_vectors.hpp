#pragma once

#include <cstdint>

#include "heed/detail/variants/clipped_distance.hpp"
#include "heed/dsl/authoring.hpp"

namespace heed {

// Shaw et al. 2018, "Self-Attention with Relative Position Representations". Each table has a
// vector for each distance from -max_dist to +max_dist, key minus query, and further distances take
// the nearest. It is (2 * max_dist + 1, features) or has that for each query head, and has the
// element type of the operands.

/// The score gains `scale * q·table[distance]`, as if the key had gained that vector.
template <class Table>
[[nodiscard]] auto RelativeKeys([[maybe_unused]] const Table& table,
                                [[maybe_unused]] std::int64_t max_dist) {
  if constexpr (authoring::FloatingView<Table, 2, 3>) {
    return Bias(authoring::query_product(
        named_table("RelativeKeys", "table", table),
        builtin_impl::clipped_distance("RelativeKeys", table.extent(Table::rank - 2), max_dist)));
  } else {
    static_assert(authoring::never<Table>,
                  "heed: RelativeKeys takes a floating-point View of shape (2 * max_dist + 1, "
                  "features), or that for each head.");
    return authoring::Refused{};
  }
}

/// Each pair's value gains `table[distance]`. It stands directly in front of Values.
template <class Table>
[[nodiscard]] auto RelativeValues([[maybe_unused]] const Table& table,
                                  [[maybe_unused]] std::int64_t max_dist) {
  if constexpr (authoring::FloatingView<Table, 2, 3>) {
    if (max_dist >= (1 << 23)) {  // ValueTerm takes at most 2^24 rows
      authoring::fail("RelativeValues", {"max_dist is ", max_dist, ", expected 0 to 2^23 - 1"});
    }
    return authoring::ValueTerm(
        named_table("RelativeValues", "table", table),
        builtin_impl::clipped_distance("RelativeValues", table.extent(Table::rank - 2), max_dist));
  } else {
    static_assert(authoring::never<Table>,
                  "heed: RelativeValues takes a floating-point View of shape (2 * max_dist + 1, "
                  "features), or that for each head.");
    return authoring::Refused{};
  }
}

}  // namespace heed
