#pragma once

// What the workers of all kernels share: the call's context, and access to a region's rows.

#include <algorithm>
#include <concepts>
#include <cstdint>

#include "cpu/src/simd/tile_ops.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// What every task of a call shares.
template <class Real>
struct Context {
  const Problem& problem;
  const FormulaFunctions<Real>& functions;
  const TileOps<Real>& ops;
  const Plan& plan;
  Real* shared;  ///< the prefill kernel's table of norms, or null
};

/// What multiplies weights with the rows of an operand, or null if that is done in `Real`.
template <class Real>
const DotProduct<Real>* dot_product_for([[maybe_unused]] const Context<Real>& context,
                                        [[maybe_unused]] const Array& operand) {
  if constexpr (std::same_as<Real, float>) {
    if (operand.element == element_of<bfloat16> &&
        context.problem.source().element == element_of<bfloat16>) {
      const DotProduct<float>* const chosen = chosen_dot_product();
      if (chosen != nullptr && chosen->lanes == context.ops.lanes) return chosen;
    }
  }
  return nullptr;
}

/// Whether Q carries the softmax scale. That saves a pass over the scores, but a scale above 1
/// could make Q overflow.
inline bool scales_queries(const Problem& problem) { return abs(problem.scale) <= 1; }

/// A region's query rows of an array such as Q or the output.
inline Matrix query_rows(const Array& array, const Region& region, Range columns) {
  return matrix_of(array, region.batches.begin, region.heads.begin, region.queries, columns);
}

/// Calls `visit(first, slot, rows)` for each evenly spaced run of a region's rows of K or V: one
/// run for a plain tensor, and one a page for a paged cache. `first` counts from the region's first
/// key.
template <class Visit>
void for_each_run(const OperandRows& operand, const Region& region, const Visit& visit) {
  const Array& entries = operand.entries;
  if (region.keys.empty()) return;
  const std::int64_t head = region.heads.begin / region.heads_per_kv_head;
  std::int64_t page =
      operand.storage.pages.is_present() ? region.keys.begin / entries.extent[2] : 0;
  for (std::int64_t first = 0; first < region.keys.size(); ++page) {
    const RowSlot slot{operand.block(region.batches.begin, page),
                       region.keys.begin + first - page * entries.extent[2]};
    const Range rows{slot.row, std::min(slot.row + region.keys.size() - first, entries.extent[2])};
    visit(first, slot, matrix_of(entries, slot.block, head, rows, {0, entries.extent[3]}));
    first += rows.size();
  }
}

/// A region's rows of K or V. For a paged cache, the matrix has no rows.
inline Matrix key_rows(const OperandRows& operand, const Region& region) {
  const Range rows = operand.storage.pages.is_present() ? Range{} : region.keys;
  return matrix_of(operand.entries, rows.empty() ? 0 : region.batches.begin,
                   region.heads.begin / region.heads_per_kv_head, rows,
                   {0, operand.entries.extent[3]});
}

/// Sets the output to `value` in some columns of a region's query rows.
template <class Real>
void fill_output(const Context<Real>& context, const Region& region, Range columns, Real value) {
  if (region.queries.empty()) return;
  constexpr std::int64_t chunk = 256;  // columns at a time; any multiple of a vector would do
  alignas(cache_line) Real row[chunk];
  std::ranges::fill(row, value);
  for (std::int64_t begin = columns.begin; begin < columns.end; begin += chunk) {
    const Range part{begin, std::min(begin + chunk, columns.end)};
    context.ops.store({row, 0}, query_rows(context.problem.out, region, part));
  }
}

/// Writes zeros and empty statistics for those of `rows` that lie past the sequence's length.
template <class Real>
void clear_unused_rows(const Context<Real>& context, Region task, Range rows) {
  const Problem& problem = context.problem;
  task.queries = {task.queries.within(rows).end, rows.end};
  fill_output(context, task, {0, problem.out.extent[3]}, Real{0});
  for (std::int64_t row = task.queries.begin; row < task.queries.end; ++row) {
    problem.template write_statistics<Real>(task.batches.begin, task.heads.begin, row,
                                            -largest_finite<Real>, Real{0});
  }
}

}  // namespace heed::detail::cpu
