#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "heed/dsl/operand_stage.hpp"

namespace heed {
namespace builtin_impl {

using namespace authoring;

template <class Real, class Entry>
struct AddRow {
  using Row = typename PositionTable<Entry>::Row;
  static constexpr const char* name = "add_positions";

  KOKKOS_FUNCTION int groups() const { return width; }
  KOKKOS_FUNCTION static Absent of_group(int) { return {}; }
  KOKKOS_FUNCTION Row of_token(const Token& token) const { return table.row(token.position); }

  template <class Entries>
  KOKKOS_FUNCTION static void apply(const Entries& x, int feature, Absent, const Row& row) {
    x.set(feature, x.get(feature) + row.template at<Real>(feature));
  }

  PositionUse position_use() const { return {"AddPositions", "table", table.rows(), {}}; }

  int width;
  PositionTable<Entry> table;
  Array gradient;
};

template <class View>
struct AddPositionsStage : OperandStage {
  template <class Space>
  static constexpr bool within_reach = reaches<Space, View>;
  static constexpr bool reads_offset = true;

  void check(const OperandUse& use) const {
    if (array_of(table).extent[3] != use.head_dim()) {
      fail("AddPositions", {"table has width ", table.extent(1), ", expected ", use.head_dim(),
                            ", that of ", use.name()});
    }
    use.expect_table_rows("AddPositions", "table", array_of(table), {});
  }

  template <class Real>
  AddRow<Real, ElementOf<View>> lower(std::int64_t width) const {
    return {static_cast<int>(width), PositionTable<ElementOf<View>>(array_of(table)),
            gradient_of(table)};
  }

  View table;
};

}  // namespace builtin_impl

/// On an operand: each token gains row `position` of a table (positions, features), in every head.
/// The table is learned (Gehring et al. 2017, "Convolutional Sequence to Sequence Learning"), or is
/// a `sinusoidal_table`.
template <class View>
[[nodiscard]] auto AddPositions([[maybe_unused]] const View& table) {
  if constexpr (authoring::FloatingView<View, 2>) {
    return builtin_impl::AddPositionsStage<View>{{}, table};
  } else {
    static_assert(authoring::never<View>,
                  "heed: AddPositions takes a floating-point View of shape (positions, features).");
    return authoring::NoStage{};
  }
}

/// The table of Vaswani et al. 2017, "Attention Is All You Need": features 2t and 2t + 1 are the
/// sine and cosine of `position * 10000^(-2t / width)`.
template <class T = float, class Space = Kokkos::DefaultExecutionSpace>
[[nodiscard]] Kokkos::View<T**, Kokkos::LayoutRight, Space> sinusoidal_table(std::int64_t positions,
                                                                             std::int64_t width) {
  const int rows = authoring::checked_count("sinusoidal_table", "positions", positions, 0);
  const int columns = authoring::checked_count("sinusoidal_table", "width", width, 0);
  Kokkos::View<T**, Kokkos::LayoutRight, Space> table("heed::sinusoidal_table", rows, columns);
  const auto on_host = Kokkos::create_mirror_view(table);
  for (int even = 0; even < columns; even += 2) {
    const double frequency = std::pow(10000.0, -static_cast<double>(even) / columns);
    for (int position = 0; position < rows; ++position) {
      on_host(position, even) = static_cast<T>(std::sin(position * frequency));
      if (even + 1 < columns)
        on_host(position, even + 1) = static_cast<T>(std::cos(position * frequency));
    }
  }
  Kokkos::deep_copy(table, on_host);
  return table;
}

}  // namespace heed
