#pragma once

// The setters of positions and lengths.

#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

enum class Setter {
  offset,
  query_offset,
  key_offset,
  lengths,
  cache_lengths,
  key_starts,
  key_lengths,
  query_lengths,
  ragged,
  head_dim_limit
};

template <Setter Which, class Value>
struct Setting {
  static constexpr Setter setter = Which;
  using value_type = Value;
  Value value;
};

/// Whether the type can be an offset. If it cannot, this also stops the compilation with a
/// sentence.
template <class Offset>
consteval bool is_offset() {
  constexpr bool valid = std::integral<Offset> || IntegerView<Offset, 1>;
  static_assert(valid,
                "heed: an offset is an integer, or a rank-1 View of integers with one for each "
                "batch item.");
  return valid;
}

/// Returns the scale if it is finite in the accumulation type.
double checked_scale(double scale, double largest);

}  // namespace heed::detail
