#pragma once

// What a stage needs beyond expressions: to check its arguments, to refuse a type in one sentence,
// and to read tables in more ways than `lookup`. The built-in stages use nothing else.

#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/ops/confine.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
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
                       const Rest&... rest) {
  if constexpr (sizeof...(Rest) >= View::rank) {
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

/// An expression that names a row of a table of vectors. Its bounds must lie within the table.
template <class T>
concept TableRow = Term<T> && std::same_as<detail::TypeOf<T>, std::int32_t>;

/// The expression `scale * q·table[row]`, for a score or a mask. `table` is a `named_table` with
/// the axes `{heads, any, key_features}`, of which the first may be left out.
template <class View, TableRow Row>
auto query_product(const detail::Lookup<View>& table, const Row& row) {
  using namespace placeholders;
  using detail::tree_of;
  return Expression(detail::make_node<detail::Accumulator>(detail::Projection<View>{table},
                                                           tree_of(batch), tree_of(head),
                                                           tree_of(q_index), tree_of(row)));
}

/// A stage that adds `table[row]` to the value of each pair, and stands directly in front of
/// Values. `table` is a `named_table` with the axes `{heads, any, value_features}`, of which the
/// first may be left out, and with at most 2^24 rows, since a row's number passes through a float.
template <class View, TableRow Row>
[[nodiscard]] auto ValueTerm(const detail::Lookup<View>& table, const Row& row) {
  auto tree = detail::tree_of(row);
  return detail::ValueTermStage<View, decltype(tree)>{table.info.stage, table, tree};
}

}  // namespace heed::authoring
