#pragma once

// Works out the products of Q with a table's rows (dsl/ops/projection.hpp), as the scores of a
// problem in which the table stands for K.

#include <algorithm>
#include <cstdint>

#include "heed/detail/dsl/fuse.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/core/index_ranges.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

inline Problem projection_problem(Problem problem, const Array& table) {
  problem.positioned_keys = problem.total_keys();
  problem.key_shard = {};
  problem.replace(Side::keys, table);
  problem.replace(Side::values, {});
  problem.k.extent[0] = problem.batches();
  problem.totals = problem.lse = problem.sinks = problem.value_table = {};
  problem.stop = Stop::scores;
  problem.pointwise = false;
  return problem;
}

/// With those rows of the table that `row` can name.
template <class Space, class Real, class Row, class Transforms, class RunScores>
void project(const Space& space, const Problem& problem, Projected<Real>& op, const Row& row,
             const Transforms& of_queries, WorkspaceLease& lease, const RunScores& run_scores) {
  const Array& table = op.info->array;
  const Range rows = range_of_index<Space, Real>(problem, row, table.extent[2]);
  op.first_row = static_cast<std::int32_t>(rows.begin);
  Problem products = projection_problem(problem, slice(table, rows_in(table, rows)));
  const std::int64_t extents[] = {problem.query_batches(), problem.heads(), problem.queries(),
                                  products.keys()};
  products.out = packed_array<Real>(nullptr, extents);
  products.out.data = lease.take<Real>(space, products.out.size());
  run_scores(products, PlainFormula<Real>{}.with_transforms(of_queries, NoTransform{}, NoTransform{}));
  op.data = static_cast<const Real*>(products.out.data);
  std::ranges::copy(products.out.extent, op.extent);
  std::ranges::copy(products.out.stride, op.stride);
}

/// Points a formula at its products, which `run_scores(problem, formula)` puts in the workspace.
template <class Space, class Fused, class RunScores>
void attach_projections(const Space& space, const Problem& problem, Fused& fused,
                        WorkspaceLease& lease, const RunScores& run_scores) {
  const auto attach = [&]([[maybe_unused]] auto& node) {
    if constexpr (is_projected<decltype(node.op)>)
      project(space, problem, node.op, child<3>(node), fused.transforms.queries, lease, run_scores);
  };
  for_each_node(fused.score, attach);
  for_each_node(fused.mask, attach);
}

}  // namespace heed::detail
