#pragma once

// A subtree of the score that depends only on the distance from query to key has few distinct
// values in a tile. The team computes each once, into a row of scratch, so a table look-up or an
// expensive function costs each pair one load.

#include <concepts>
#include <cstddef>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/cost.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/dsl/tree/value.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"

namespace heed::detail::gpu {

/// A subtree that costs no more than this is about as cheap to compute as to load from scratch.
inline constexpr int cheap_cost = 2;

template <class Tree>
inline constexpr bool is_worth_a_distance_row = false;
template <std::floating_point T, class Op, class... Children>
inline constexpr bool is_worth_a_distance_row<Node<T, Op, Children...>> =
    dependence_of<Node<T, Op, Children...>>() == Dependence::distance &&
    cost_of<Node<T, Op, Children...>> > cheap_cost;

/// How many distance rows a tree would take, counting only its children before the one numbered
/// `Before`.
template <class Tree, std::size_t Before = 64>
inline constexpr int distance_rows_wanted = 0;
template <class T, class Op, class... Children, std::size_t Before>
inline constexpr int distance_rows_wanted<Node<T, Op, Children...>, Before> =
    is_worth_a_distance_row<Node<T, Op, Children...>>
        ? 1
        : (0 + ... +
           (Children::index < Before ? distance_rows_wanted<typename Children::tree_type> : 0));

/// The distance rows of one buffer. Subtrees take them in order, starting at `Row`, until none is
/// left. If `Transposed`, the team's rows are keys.
template <class Mma, bool Transposed = false>
class DistanceRows {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Layout = ScratchLayout<Mma>;
  static constexpr int last_row = Mma::warps * Mma::warp_rows - 1;

  template <class Tree, int Row>
  static constexpr bool takes_rows = distance_rows_wanted<Tree> > 0 && Row < Layout::distance_rows;

 public:
  HEED_DETAIL_KERNEL DistanceRows(Arch& arch, Address buffer)
      : arch_(arch), first_(Layout::distance_rows_of(buffer)) {}

  /// All the threads that copy a tile call this.
  template <int Row = 0, class Tree>
  HEED_DETAIL_KERNEL void fill([[maybe_unused]] const Tree& tree,
                               [[maybe_unused]] const Region& pairs,
                               [[maybe_unused]] int first_key) const {
    if constexpr (takes_rows<Tree, Row> && is_worth_a_distance_row<Tree>) {
      HEED_DETAIL_ROLLED
      for (int n = opaque(arch_.warp() * Mma::lanes + arch_.lane()) % Mma::copying_threads;
           n < Layout::distances; n += Mma::copying_threads) {
        const int row = max(last_row - n, 0);
        const std::int64_t column = std::int64_t{first_key} + max(n - last_row, 0);
        const auto at = Transposed ? pairs.point<Real>(column, pairs.keys.begin + row)
                                   : pairs.point<Real>(pairs.queries.begin + row, column);
        arch_.store(entry(Row, n - last_row), value_of(tree, at));
      }
    } else if constexpr (takes_rows<Tree, Row>) {
      fill_children<Row>(tree, pairs, first_key);
    }
  }

  /// The tree's value at a pair. `distance` is the pair's key in the tile minus its row in the
  /// team.
  template <int Row = 0, class Tree>
  HEED_DETAIL_KERNEL typename Tree::type value(const Tree& tree,
                                               [[maybe_unused]] const Point<Real>& at,
                                               [[maybe_unused]] int distance) const {
    if constexpr (!takes_rows<Tree, Row>) {
      return value_of(tree, at);
    } else if constexpr (is_worth_a_distance_row<Tree>) {
      return arch_.template load<typename Tree::type>(entry(Row, distance));
    } else {
      return value_of_children<Row>(tree, at, distance);
    }
  }

 private:
  HEED_DETAIL_KERNEL Address entry(int row, int distance) const {
    return first_ + row * Layout::distance_row + (last_row + distance) * int{sizeof(Real)};
  }

  template <int Row, class T, class Op, class... Children>
  HEED_DETAIL_KERNEL void fill_children(const Node<T, Op, Children...>& node, const Region& pairs,
                                        int first_key) const {
    (fill<Row + distance_rows_wanted<Node<T, Op, Children...>, Children::index>>(
         child<Children::index>(node), pairs, first_key),
     ...);
  }

  template <int Row, class T, class Op, class... Children>
  HEED_DETAIL_KERNEL T value_of_children(const Node<T, Op, Children...>& node, Point<Real> at,
                                         int distance) const {
    using Tree = Node<T, Op, Children...>;
    if constexpr (std::same_as<Op, Then>) {
      at.score = value<Row>(child<0>(node), at, distance);
      return value<Row + distance_rows_wanted<Tree, 1>>(child<1>(node), at, distance);
    } else {
      return node.op.value(value<Row + distance_rows_wanted<Tree, Children::index>>(
          child<Children::index>(node), at, distance)...);
    }
  }

  Arch& arch_;
  Address first_;
};

}  // namespace heed::detail::gpu
