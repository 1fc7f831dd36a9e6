#pragma once

#include <cstdint>

#include "heed/dsl/language.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/stages/value_term.hpp"
#include "heed/detail/variants/clipped_distance.hpp"

namespace heed {

// Shaw et al. 2018, "Self-Attention with Relative Position Representations". Each table has a
// vector for each distance from -max_dist to +max_dist, key minus query, and further distances take
// the nearest. It is (2 * max_dist + 1, features) or has that for each query head, and has the
// element type of the operands.

/// The score gains `scale * q·table[distance]`, as if the key had gained that vector.
template <class Table>
[[nodiscard]] auto RelativeKeys([[maybe_unused]] const Table& table,
                                [[maybe_unused]] std::int64_t max_dist) {
  if constexpr (detail::FloatingView<Table, 2, 3>) {
    using enum TableAxis;
    return Bias(detail::query_product(
        named_table("RelativeKeys", "table", table, {heads, any, key_features}),
        detail::clipped_distance("RelativeKeys", table.extent(Table::rank - 2), max_dist)));
  } else {
    static_assert(detail::never<Table>,
                  "heed: RelativeKeys takes a floating-point View of shape (2 * max_dist + 1, "
                  "features), or that for each head.");
    return detail::Refused{};
  }
}

/// Each pair's value gains `table[distance]`. It stands directly in front of Values.
template <class Table>
[[nodiscard]] auto RelativeValues([[maybe_unused]] const Table& table,
                                  [[maybe_unused]] std::int64_t max_dist) {
  if constexpr (detail::FloatingView<Table, 2, 3>) {
    using enum TableAxis;
    if (max_dist >= (1 << 23)) {  // a row's number passes through a float
      detail::fail("RelativeValues", {"max_dist is ", max_dist, ", expected 0 to 2^23 - 1"});
    }
    return detail::value_term(
        named_table("RelativeValues", "table", table, {heads, any, value_features}),
        detail::clipped_distance("RelativeValues", table.extent(Table::rank - 2), max_dist));
  } else {
    static_assert(detail::never<Table>,
                  "heed: RelativeValues takes a floating-point View of shape (2 * max_dist + 1, "
                  "features), or that for each head.");
    return detail::Refused{};
  }
}

}  // namespace heed
