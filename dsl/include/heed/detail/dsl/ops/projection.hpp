#pragma once

// A projection: the scaled product of a query with one row of a table. A back end works out all of
// a call's products beforehand, so in a kernel this is a look-up.

#include <concepts>
#include <cstdint>

#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

/// A projection once it is lowered: a table of products, indexed (batch, head, query, row). `info`
/// describes the table of rows, of which the products cover those that the call can name, from
/// `first_row` on.
template <class Real>
struct Projected : Table<Real, Real, 4> {
  Text text(const Text&, const Text&, const Text&, const Text& row) const {
    return {"scale * dot(q, " + table_text(*this->info, {row}).words + ")", Binding::product};
  }

  template <class... Indices>
  HEED_DETAIL_FUNCTION static Interval<Real> bounds(Interval<Indices>...) {
    return Interval<Real>::everything();
  }

  HEED_DETAIL_FUNCTION Real value(std::int32_t batch, std::int32_t head, std::int32_t query,
                                  std::int32_t row) const {
    return Table<Real, Real, 4>::value(batch, head, query, row - first_row);
  }

  std::int32_t first_row = 0;
};

template <class View>
struct Projection : Lookup<View> {
  template <class Real>
  Projected<Real> lower() const {
    return {{nullptr, {}, {}, &this->info}};
  }
};

template <class View>
inline constexpr bool is_lookup<Projection<View>> = true;
template <class Space, class View>
inline constexpr bool reaches<Space, Projection<View>> = reaches<Space, View>;

template <class Op>
inline constexpr bool is_projected = false;
template <class Real>
inline constexpr bool is_projected<Projected<Real>> = true;

/// Whether a lowered tree reads any such product.
template <class Tree>
inline constexpr bool reads_projection = false;
template <class T, class Op, class... Children>
inline constexpr bool reads_projection<Node<T, Op, Children...>> =
    (is_projected<Op> || ... || reads_projection<typename Children::tree_type>);

/// Whether a lowered tree is a look-up of either kind.
template <class Tree>
concept LookupNode = is_table<decltype(Tree::op)> || is_projected<decltype(Tree::op)>;

/// Whether every table that a tree multiplies with Q has elements of type `T`.
template <class Tree, class T>
inline constexpr bool projects_only = true;
template <class Result, class Op, class... Children, class T>
inline constexpr bool projects_only<Node<Result, Op, Children...>, T> =
    (projects_only<Op, T> && ... && projects_only<typename Children::tree_type, T>);
template <class View, class T>
inline constexpr bool projects_only<Projection<View>, T> = std::same_as<ElementOf<View>, T>;

}  // namespace heed::detail
