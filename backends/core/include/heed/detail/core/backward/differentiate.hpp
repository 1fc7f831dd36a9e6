#pragma once

// Differentiates a formula. The result is the derivative of the final score with respect to
// scale * q·k, and a rule for each look-up whose table has a gradient. All are expression trees, so
// a back end evaluates them as it does the formula.

#include <boost/hana/flatten.hpp>
#include <boost/hana/transform.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/unpack.hpp>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "heed/detail/core/backward/gradients.hpp"
#include "heed/detail/dsl/fuse.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/tree/derivative.hpp"
#include "heed/dsl/ops/arithmetic.hpp"

namespace heed::detail {

template <class Op>
inline constexpr bool is_learned = is_projected<Op>;
template <class T, class Entry, int Rank>
inline constexpr bool is_learned<LearnedTable<T, Entry, Rank>> = true;

/// Whether a gradient can flow from a tree to a table in it.
template <class Tree>
inline constexpr bool reads_learned = false;
template <std::floating_point T, class Op, class... Children>
inline constexpr bool reads_learned<Node<T, Op, Children...>> =
    (is_learned<Op> || ... || reads_learned<typename Children::tree_type>);

/// An operation that turns a look-up's indices into an offset in its table's gradient sums. The
/// sums cover `extent` indices from `first` on. A table of lower rank uses the last axes.
struct EntryPlace {
  template <class... Indices>
  HEED_DETAIL_FUNCTION std::int64_t value(Indices... indices) const {
    int axis = 4 - int{sizeof...(Indices)};
    std::int64_t offset = 0;
    ((offset +=
      (clamped<std::int64_t>(indices, first[axis], first[axis] + extent[axis] - 1) - first[axis]) *
      stride[axis],
      ++axis),
     ...);
    return offset;
  }

  std::int64_t extent[4];
  std::int64_t stride[4];
  std::int64_t first[4] = {};
};

/// What the host needs to know of a look-up, to find room for its sums.
struct TableUse {
  const TableInfo* info;
  bool projected;
  std::int64_t extent[4] = {1, 1, 1, 1};
  /// For each axis, the placeholder that is its whole index, or Input::score if the index is any
  /// other expression.
  Input inputs[4] = {Input::score, Input::score, Input::score, Input::score};
  std::int64_t first_row = 0;  ///< as in Projected
};

/// The backward rule of one look-up. At each pair, take the gradient of the expression that `flow`
/// names, multiply it by `factor`, and add the product to `sums` at offset `entry`.
template <Flow In, class Factor, class Entry>
struct TableRead {
  static constexpr Flow flow = In;

  Factor factor;  ///< a tree, or One
  Entry entry;
  TableUse use;
  TableSums sums;
};

template <Flow In, class Real, class Factor, class Entry>
auto make_read(const Factor& factor, const Entry& entry, const TableUse& use) {
  if constexpr (std::same_as<Factor, Zero>) {
    return TableRead<In, decltype(as_tree<Real>(factor)), Entry>{
        as_tree<Real>(factor), entry, use, {}};
  } else {
    return TableRead<In, Factor, Entry>{factor, entry, use, {}};
  }
}

template <class Tree>
inline constexpr Input input_of = Input::score;
template <Input Which, class T>
inline constexpr Input input_of<Variable<Which, T>> = Which;

template <Flow In, class Real, class Tree>
auto reads_in(const Tree& tree);

/// The look-ups under one child of a node, with the node's own derivative chained into each factor.
template <Flow In, class Real, std::size_t Index, class Tree>
auto reads_through(const Tree& node) {
  return hana::transform(reads_in<In, Real>(child<Index>(node)), [&](const auto& read) {
    using Dependent = std::conditional_t<never<decltype(read)>, void,
                                         Tree>;  // delays the derivative rule until a read needs it
    const Dependent& parent = node;
    if constexpr (std::same_as<decltype(parent.op), Then> && Index == 1) {
      return make_read<In, Real>(after(child<0>(parent), read.factor),
                                 after(child<0>(parent), read.entry), read.use);
    } else {
      return make_read<In, Real>(
          chained<Real>(derivative_in_child<Real, Index>(parent), read.factor), read.entry,
          read.use);
    }
  });
}

template <Flow In, class Real, class T, class Op, class... Children>
auto reads_in_node(const Node<T, Op, Children...>& node) {
  if constexpr (is_learned<Op>) {
    constexpr std::size_t first = 4 - sizeof...(Children);
    TableUse use{node.op.info, is_projected<Op>};
    ((use.extent[first + Children::index] = node.op.extent[Children::index]), ...);
    if constexpr (is_projected<Op>) use.first_row = node.op.first_row;
    ((use.inputs[first + Children::index] = input_of<typename Children::tree_type>), ...);
    return hana::make_tuple(make_read<In, Real>(
        One{}, make_node<std::int64_t>(EntryPlace{}, child<Children::index>(node)...), use));
  } else {
    return hana::flatten(hana::make_tuple(reads_through<In, Real, Children::index>(node)...));
  }
}

/// A tuple with a TableRead for each look-up that the tree's gradient reaches.
template <Flow In, class Real, class Tree>
auto reads_in([[maybe_unused]] const Tree& tree) {
  if constexpr (reads_learned<Tree>) {
    return reads_in_node<In, Real>(tree);
  } else {
    return hana::make_tuple();
  }
}

/// Calls `visit(read, index)` for each read of a Derivative.
HEED_DETAIL_FOR_EITHER_SIDE
template <class... Reads, class Visit>
HEED_DETAIL_FUNCTION void for_each_read([[maybe_unused]] const Node<void, Absent, Reads...>& reads,
                                        [[maybe_unused]] const Visit& visit) {
  (visit(child<Reads::index>(reads), Reads::index), ...);
}

template <class... Reads, class Visit>
void change_each_read([[maybe_unused]] Node<void, Absent, Reads...>& reads,
                      [[maybe_unused]] const Visit& visit) {
  (visit(static_cast<Reads&>(reads).tree, Reads::index), ...);
}

template <class ScoreDerivative, class WeightGradient, class Reads, std::size_t Count>
struct Derivative {
  static constexpr std::size_t table_count = Count;

  /// d(final score) / d(source score): a tree, or One.
  ScoreDerivative of_score;
  /// Absent unless the formula has a value term. Then it maps dO·v, which it calls `score`, to
  /// dO·(v + table[row]), the whole gradient of a weight.
  WeightGradient d_weight;
  /// The TableReads, held as the children of a node so that device code needs no Hana.
  Reads tables;
};

/// If the formula has a value term, `products` holds dO·table[row] for each query and row.
template <class Fused>
auto differentiate(const Fused& fused,
                   [[maybe_unused]] const Projected<typename Fused::Real>& products) {
  using Real = typename Fused::Real;
  const auto d_weight = [&] {
    if constexpr (Fused::has_value_term) {
      return make_node<Real>(
          Add{}, ScoreVariable<Real>{},
          make_node<Real>(products, Variable<Input::batch>{}, Variable<Input::head>{},
                          Variable<Input::q_index>{}, fused.value_row));
    } else {
      return Absent{};
    }
  }();
  const auto of_score = [&] {
    auto found = derivative_in_score<Real>(fused.score);
    if constexpr (std::same_as<decltype(found), One>) {
      return found;
    } else {
      return as_tree<Real>(found);
    }
  }();
  const auto all = hana::flatten(hana::make_tuple(reads_in<Flow::score, Real>(fused.score),
                                                  reads_in<Flow::weight, Real>(fused.weight),
                                                  reads_in<Flow::value, Real>(d_weight)));
  return hana::unpack(all, [&](const auto&... each) {
    auto reads = make_node<void>(Absent{}, each...);
    return Derivative<std::remove_const_t<decltype(of_score)>,
                      std::remove_const_t<decltype(d_weight)>, decltype(reads), sizeof...(each)>{
        of_score, d_weight, reads};
  });
}

}  // namespace heed::detail
