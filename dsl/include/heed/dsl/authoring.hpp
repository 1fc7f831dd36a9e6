#pragma once

// What a stage needs beyond expressions: to check its arguments, to refuse a type in one sentence,
// and to read tables in more ways than `lookup`. The built-in stages use nothing else.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/ops/confine.hpp"
#include "heed/detail/dsl/ops/key_list.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/ops/vector_table.hpp"
#include "heed/detail/dsl/stages/value_term.hpp"
#include "heed/dsl/language.hpp"

namespace heed::authoring {

// NOLINTBEGIN(misc-unused-using-decls)

/// `fail(stage, {"size is ", size, ", expected ..."})` throws an Error that names the stage.
using detail::fail;

/// `checked_count(stage, name, count, least)` returns an argument as an int. It throws Error if
/// that is below `least`, or does not fit.
using detail::checked_count;

/// `FloatingView<View, Ranks...>` and `IntegerView<View, Ranks...>` hold for a View of one of those
/// ranks, with or without a gradient. `Term<T>` holds for an expression or a number.
using detail::FloatingView, detail::IntegerView, detail::Term;

/// To refuse a type, write `static_assert(never<T>, "...")` and return `Refused{}`. Whatever meets
/// that stage stays silent, so one mistake gives one error.
using detail::never, detail::Refused;

// NOLINTEND(misc-unused-using-decls)

/// `lookup` in a `named_table`, with as many of the last indices as the table has axes.
template <class View, class First, class... Rest>
auto lookup_from_right(const detail::Lookup<View>& table, [[maybe_unused]] const First& first,
                       [[maybe_unused]] const Rest&... rest) {
  if constexpr (View::rank == 0) {
    return lookup(table);
  } else if constexpr (sizeof...(Rest) >= View::rank) {
    return authoring::lookup_from_right(table, rest...);
  } else {
    return lookup(table, first, rest...);
  }
}

/// A condition that means something only for the positions from 0 to `end - 1`. `run` refuses any
/// other, in an Error that names `stage` and calls `end` by the words `limit`.
template <detail::Condition Condition>
auto for_positions_below(const char* stage, const char* limit, std::int64_t end,
                         const Condition& condition) {
  return detail::operation<bool, bool>(detail::Confine{stage, limit, end}, condition);
}

/// A mask that keeps the keys on each query's list. `lists` is a `named_table` of integers, indexed
/// (batch, head or KV head, query, entry), where any of the first three may have extent 1. An entry
/// names `block` rows of K, or if it is negative, none. Kernels visit only those rows.
template <detail::IntegerView<4> View>
[[nodiscard]] auto ListedKeys(const detail::Lookup<View>& lists, std::int64_t block) {
  using namespace placeholders;
  using detail::tree_of;
  using enum TableAxis;
  const char* const stage = lists.info.stage;
  checked_count(stage, "the length of a list", lists.info.array.extent[3], 0);
  detail::ListLookup<View> op{lists.broadcast(), checked_count(stage, "block", block, 1)};
  std::ranges::copy(std::array<TableAxis, 4>{batches, heads_or_kv_heads, queries, any},
                    op.info.axes);
  return detail::make_stage<detail::StageKind::mask>(
      stage, detail::make_node<bool>(op, tree_of(batch), tree_of(head), tree_of(q_index),
                                     tree_of(k_index)));
}

// The next two read a `named_table` of vectors: (rows, features), or that for each head, with the
// element type of the operands. `row` is an int expression that reads neither the score nor a
// table. They throw Error unless it lies within the table at any positions, as after a `clamp`.

/// The expression `scale * q·table[row]`, for a score or a mask.
template <class View, class Row>
auto query_product([[maybe_unused]] const detail::Lookup<View>& table,
                   [[maybe_unused]] const Row& row) {
  using namespace placeholders;
  using detail::tree_of;
  if constexpr (detail::may_read_vectors<View, Row>()) {
    const detail::Projection<View> op{detail::vector_table(table, TableAxis::key_features, row)};
    return Expression(detail::make_node<detail::Accumulator>(op, tree_of(batch), tree_of(head),
                                                             tree_of(q_index), tree_of(row)));
  } else {
    return detail::refused_expression();
  }
}

/// A stage that adds `table[row]` to the value of each pair. It stands directly in front of Values.
template <class View, class Row>
[[nodiscard]] auto ValueTerm([[maybe_unused]] const detail::Lookup<View>& table,
                             [[maybe_unused]] const Row& row) {
  if constexpr (detail::may_read_vectors<View, Row>()) {
    constexpr std::int64_t most_rows = 1 << 24;  // a row's number passes through a float
    if (const std::int64_t rows = table.info.array.extent[2]; rows > most_rows)
      fail(table.info.stage, {table.info.name, " has ", rows, " rows, expected at most 2^24"});
    auto tree = detail::tree_of(row);
    return detail::ValueTermStage<View, decltype(tree)>{
        table.info.stage, detail::vector_table(table, TableAxis::value_features, row), tree};
  } else {
    return Refused{};
  }
}

}  // namespace heed::authoring
