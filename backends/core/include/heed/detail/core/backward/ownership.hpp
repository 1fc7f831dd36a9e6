#pragma once

#include "heed/detail/core/backward/differentiate.hpp"
#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// Which pairs are sure to read different entries of a table: those of different sequences, heads,
/// query rows or keys. If rows differ, a row's task owns its entries, and can sum their gradients
/// in floating point. Otherwise the sums are shared, and must be exact (table_sums.hpp).
struct Ownership {
  bool by_sequence;
  bool by_head;
  bool by_row;
  bool by_key;
};

inline Ownership ownership_of(const Problem& problem, const TableUse& use) {
  const auto has_axis = [&](Input input, Range indices) {
    for (int axis = 0; axis < 4; ++axis) {
      if (use.inputs[axis] == input && indices.begin >= 0 && indices.end <= use.extent[axis])
        return true;
    }
    return false;
  };
  // Positions serve as well as row numbers if they are the same in every sequence.
  const Region all = problem.varies_by_sequence() ? Region{} : problem.sequence(0);
  const auto has_positions = [&](Input input, std::int64_t offset, Range rows) {
    return !rows.empty() && has_axis(input, {offset, offset + rows.end});
  };
  return {
      .by_sequence = problem.query_batches() == 1 || has_axis(Input::batch, {0, problem.batches()}),
      .by_head = problem.heads() == 1 || has_axis(Input::head, {0, problem.heads()}),
      .by_row = has_axis(Input::q_index, {0, problem.queries()}) ||
                has_positions(Input::q_pos, all.query_offset, all.queries),
      .by_key = has_axis(Input::k_index, {0, problem.keys()}) ||
                has_positions(Input::k_pos, all.key_offset, all.keys)};
}

}  // namespace heed::detail
