#pragma once

// A table whose rows are vectors, as projections and value terms read it.

#include <concepts>
#include <cstdint>
#include <utility>

#include "heed/detail/dsl/tree/bounds.hpp"
#include "heed/detail/dsl/tree/lower.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"
#include "heed/dsl/error.hpp"
#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

template <class Row>
using LoweredRow = decltype(lower<float>(tree_of(std::declval<const Row&>())));

/// Whether a table of vectors may be read at this row. If not, the compilation stops.
template <class View, class Row>
consteval bool may_read_vectors() {
  constexpr bool may = FloatingView<View, 2, 3> && requires {
    requires std::same_as<typename LoweredRow<Row>::type, std::int32_t>;
    requires !reads<LoweredRow<Row>, Input::score> && !has_table<LoweredRow<Row>>;
  };
  static_assert(may,
                "heed: a table of vectors is a floating-point View of rank 2 or 3, and its row is "
                "an int expression that reads neither score nor a table.");
  return may;
}

/// The table, with the axes (heads, rows, `features`). Kernels do not check the row, so this throws
/// Error unless its bounds lie within the table at any positions.
template <class View, class Row>
Lookup<View> vector_table(Lookup<View> table, TableAxis features, const Row& row) {
  TableInfo& info = table.info;
  info.axes[1] = View::rank == 3 ? TableAxis::heads : TableAxis::any;
  info.axes[2] = TableAxis::any;
  info.axes[3] = features;
  info.broadcasts = false;

  Box<float> anywhere{};
  for (auto& input : anywhere.integers) input = Interval<std::int32_t>::everything();
  const auto rows = bounds_of(lower<float>(tree_of(row)), anywhere);
  if (rows.lo < 0 || rows.hi >= info.array.extent[2]) {
    fail(info.stage, {"the row of ", info.name, " may be from ", rows.lo, " to ", rows.hi,
                      ", expected 0 to ", info.array.extent[2] - 1, "; clamp it"});
  }
  return table;
}

}  // namespace heed::detail
