#pragma once

// Builds a min/max tree (dsl/ops/table.hpp) over each long table that an expression reads, so that
// bounding a range of its entries does not take a scan.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/tree/cost.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// Up to this length, scanning a line costs about as much as descending its min/max tree.
inline constexpr std::int64_t longest_scanned_line = 256;

/// The kernel that fills one level of all of a table's min/max trees.
template <class Table>
struct Summarise {
  Table table;
  std::int64_t size;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    table.summarise(i / size, size, i % size);
  }
};

template <class Space, class Table>
void build_min_max_trees(const Space& space, Table& table, bool squared, WorkspaceLease& lease) {
  if (table.line_length() <= longest_scanned_line) return;
  static const std::string label = "heed::summarise_table";
  table.squared = squared;
  table.min_max_trees = lease.take<typename Table::Summary>(
      space, table.min_max_tree_count() * min_max_tree_size(table.line_length()));
  for (std::int64_t size = table.line_length(); size > min_max_fanout;) {
    size = level_above(size);
    for_each_index(label, space, table.min_max_tree_count() * size, Summarise<Table>{table, size});
  }
}

/// Whether the last two indices are bare positions, as in a dense mask. A tile then covers a
/// rectangle of the table, and trees over squares suit it best.
template <class... Indices>
consteval bool has_entry_for_each_pair() {
  constexpr bool bare[] = {
      false, (cost_of<Indices> == 0 && (reads_query<Indices> || reads_key<Indices>))...};
  return bare[sizeof...(Indices) - 1] && bare[sizeof...(Indices)];
}

template <class Space, Input Which, class T>
void attach_min_max_trees(const Space&, Variable<Which, T>&, WorkspaceLease&) {}

/// Builds the min/max trees in the workspace and points the expression at them, for as long as the
/// lease lasts. A table that is read at one place in each head needs none.
template <class Space, class T, class Op, class... Children>
void attach_min_max_trees([[maybe_unused]] const Space& space,
                          [[maybe_unused]] Node<T, Op, Children...>& node,
                          [[maybe_unused]] WorkspaceLease& lease) {
  if constexpr (dependence_of<Node<T, Op, Children...>>() != Dependence::nothing) {
    if constexpr (is_table<Op>)
      build_min_max_trees(space, node.op,
                          has_entry_for_each_pair<typename Children::tree_type...>(), lease);
    (attach_min_max_trees(space, static_cast<Children&>(node).tree, lease), ...);
  }
}

}  // namespace heed::detail
