#pragma once

// The part of a table that a call can read, so that its workspace follows the call and not the
// table.

#include <array>
#include <concepts>
#include <cstdint>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// Bounds on the inputs of a call, whatever the Views of its settings hold.
template <class Real>
Box<Real> box_of_any_settings(const Problem& problem) {
  Region all = problem.varies_by_sequence() ? Region{} : problem.sequence(0);
  all.batches = {0, problem.batches()};
  if (!problem.varies_by_sequence()) return all.box<Real>();
  all.heads = {0, problem.heads()};
  all.queries = {0, problem.queries()};
  all.keys = {0, problem.keys()};
  all.heads_per_kv_head = problem.heads() / problem.kv_heads();
  all.first_key_index = problem.shape.keys.first;
  const auto positions = [](const PerSequence& offset, std::int64_t first, std::int64_t last) {
    if (offset.values.is_present()) return Interval<std::int32_t>::everything();
    return spanning<std::int32_t>(false, wider(offset.number) + first, wider(offset.number) + last);
  };
  const std::int64_t queries = problem.total_queries();
  const std::int64_t keys = problem.total_keys();
  Box<Real> box = all.box<Real>();
  box[Input::k_pos] = positions(problem.key_offsets, 0, keys - 1);
  // By default the queries are the last tokens.
  box[Input::q_pos] = problem.query_offsets.setter != nullptr
                          ? positions(problem.query_offsets, 0, queries - 1)
                          : positions(problem.key_offsets, -queries, keys - 1);
  return box;
}

/// Bounds on an index over all the pairs of a call, once it is clamped to `extent`. The range is
/// empty only if `extent` is 0.
template <class Space, class Real, class Index>
Range range_of_index(const Problem& problem, const Index& index, std::int64_t extent) {
  constexpr bool readable = is_host_space<Space>;
  if (extent == 0) return {0, extent};
  const Index seen = as_seen_from_host<readable>(index, Contents::anything);
  std::int64_t first = extent - 1;
  std::int64_t last = 0;
  const auto include = [&](const Box<Real>& inputs) {
    const auto bounds = bounds_of(seen, inputs);
    first = clamped<std::int64_t>(bounds.lo, 0, first);
    last = clamped<std::int64_t>(bounds.hi, last, extent - 1);
  };
  for_each_region(problem, readable, [&](const Region& pairs) {
    include(readable ? pairs.box<Real>() : box_of_any_settings<Real>(problem));
  });
  return {min(first, last), last + 1};
}

/// A range on each of an Array's axes.
using IndexBox = std::array<Range, 4>;

inline IndexBox whole_of(const std::int64_t (&extent)[4]) {
  return {{{0, extent[0]}, {0, extent[1]}, {0, extent[2]}, {0, extent[3]}}};
}

inline Array slice(Array array, const IndexBox& box) {
  array.data = array.at(box[0].begin, box[1].begin, box[2].begin, box[3].begin);
  for (std::size_t axis = 0; axis < 4; ++axis) array.extent[axis] = box[axis].size();
  return array;
}

/// The box that holds some whole rows of a table of vectors.
inline IndexBox rows_in(const Array& table, Range rows) {
  IndexBox box = whole_of(table.extent);
  box[2] = rows;
  return box;
}

}  // namespace heed::detail
