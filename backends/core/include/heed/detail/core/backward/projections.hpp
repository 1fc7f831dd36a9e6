#pragma once

// The gradients that flow through a projection (../projections.hpp), to Q and to the table.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// A matrix product, with a team for each row of `sums`, whose rows are packed. `terms(a, b, c,
/// add)` names the terms of row (a, b, c): each `add(factor, array, i, j, k)` adds that multiple of
/// a row of `array`.
template <class Real, class Terms>
struct SumRows {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t a = index / sums.extent[2] / sums.extent[1];
    const std::int64_t b = index / sums.extent[2] % sums.extent[1];
    const std::int64_t c = index % sums.extent[2];
    auto* const row = static_cast<Real*>(sums.at(a, b, c, 0));
    terms(a, b, c,
          [&](Real factor, const Array& array, std::int64_t i, std::int64_t j, std::int64_t k) {
            if (factor == 0) return;
            across_lanes(team, sums.extent[3],
                         [&](std::int64_t f) { row[f] += factor * array.real<Real>(i, j, k, f); });
          });
  }

  Terms terms;
  Array sums;
  std::int64_t first_task = 0;
};

template <class Real, class Space, class Terms>
void sum_rows(const Space& space, const Terms& terms, const Array& sums) {
  static const std::string label = "heed::gradient";
  if (sums.size() == 0) return;
  launch_row_teams(label, space, SumRows<Real, Terms>{terms, sums}, sums.size() / sums.extent[3]);
}

// In the next two, `products` is the gradient of each query's product with each row of a table.

/// The terms of dQ = scale * products · table.
template <class Real>
struct RowsOfTable {
  template <class Add>
  KOKKOS_FUNCTION void operator()(std::int64_t batch, std::int64_t head, std::int64_t query,
                                  const Add& add) const {
    for (std::int64_t row = 0; row < products.extent[3]; ++row)
      add(scale * products.real<Real>(batch, head, query, row), table, 0, head, row);
  }

  Array products;
  Array table;
  Real scale;
};

/// The terms of d(table) = scale * transpose(products) · Q, for each sequence and head.
template <class Real>
struct RowsOfQueries {
  template <class Add>
  KOKKOS_FUNCTION void operator()(std::int64_t batch, std::int64_t head, std::int64_t row,
                                  const Add& add) const {
    for (std::int64_t query = 0; query < products.extent[2]; ++query)
      add(scale * products.real<Real>(batch, head, query, row), queries, batch, head, query);
  }

  Array products;
  Array queries;
  Real scale;
};

}  // namespace heed::detail
