#pragma once

// A formula may read the product of a query with a row of a table (dsl/ops/projection.hpp). All of
// a call's products are worked out first, as the scores of a plain problem whose K is the table.

#include <algorithm>
#include <cstdint>

#include "heed/detail/core/index_ranges.hpp"
#include "heed/detail/dsl/fuse.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

template <class Fused>
inline constexpr bool has_projections =
    reads_projection<typename Fused::score_type> || reads_projection<typename Fused::mask_type>;

/// The scores of `q`, which has the query rows of `call`, with every row of a table. No position
/// plays a part in them.
inline Problem products_with(const Problem& call, const Array& q, const Array& table,
                             double scale) {
  Problem problem;
  problem.shape = call.shape;
  problem.shape.kv_heads = table.extent[1];
  problem.shape.keys = RowWindow::whole(table.extent[2]);
  problem.query_starts = call.query_starts;
  problem.query_lengths = call.query_lengths;
  problem.q = q;
  problem.k = table;
  problem.k.extent[0] = call.batches();
  problem.scale = scale;
  problem.head_dim_limit = call.head_dim_limit;
  return problem;
}

/// Points `op` at the products of `q` with those rows of its table that `row` can name.
/// `run_scores(problem, formula)` runs a problem that stops at the scores.
template <class Space, class Real, class Row, class RunScores>
void project(const Space& space, const Problem& call, const Array& q, double scale,
             Projected<Real>& op, const Row& row, WorkspaceLease& lease,
             const RunScores& run_scores) {
  const Array& table = op.info->array;
  const Range rows = range_of_index<Space, Real>(call, row, table.extent[2]);
  op.first_row = static_cast<std::int32_t>(rows.begin);
  Problem products = products_with(call, q, slice(table, rows_in(table, rows)), scale);
  products.out = packed_array<Real>(
      nullptr, {call.query_batches(), call.heads(), call.queries(), rows.size()});
  products.out.data = lease.take<Real>(space, products.out.size());
  run_scores(products, PlainFormula<Real>{});
  op.data = static_cast<const Real*>(products.out.data);
  std::ranges::copy(products.out.extent, op.extent);
  std::ranges::copy(products.out.stride, op.stride);
}

/// The same for each projection in a formula. `q` has been through its transforms.
template <class Space, class Fused, class RunScores>
void attach_projections(const Space& space, const Problem& call, const Array& q, Fused& fused,
                        WorkspaceLease& lease, const RunScores& run_scores) {
  const auto attach = [&]([[maybe_unused]] auto& node) {
    if constexpr (is_projected<decltype(node.op)>)
      project(space, call, q, call.scale, node.op, child<3>(node), lease, run_scores);
  };
  for_each_node(fused.score, attach);
  for_each_node(fused.mask, attach);
}

}  // namespace heed::detail
