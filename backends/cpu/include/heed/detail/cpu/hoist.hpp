#pragma once

// Loop-invariant hoisting: takes out of a tile's loop whatever does not vary with each pair.
//
// A subtree that depends only on the query, only on the key, or only on their distance has few
// values in a tile. They are computed first, and the loop reads them with contiguous loads or a
// broadcast. So a clipped table needs no gather, and an expensive function of distance costs
// little.

#include <concepts>
#include <cstdint>

#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/ops/number.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/tree/bounds.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/dsl/tree/value.hpp"

namespace heed::detail::cpu {

/// A pair's place within its tile, and its score: the only inputs of a hoisted tree.
template <class Real>
struct Cell {
  std::int64_t line;
  std::int64_t lane;
  Real score;
};

/// The inputs at a pair that is some queries and some keys further on.
template <class Real>
Point<Real> moved(Point<Real> at, int queries, int keys) {
  at[Input::q_pos] += queries;
  at[Input::q_index] += queries;
  at[Input::k_pos] += keys;
  at[Input::k_index] += keys;
  return at;
}

/// Maps a tile's lines and lanes to the inputs (positions, indices, head) of each pair.
template <class Real, Lanes Axis>
class Grid {
 public:
  static constexpr Dependence along_lanes =
      Axis == Lanes::queries ? Dependence::query : Dependence::key;
  template <class Tree>
  static constexpr Dependence dependence = dependence_of<Tree>();

  Grid(const Region& region, Isa of_machine)
      : isa(of_machine),
        lines(static_cast<int>((Axis == Lanes::queries ? region.keys : region.queries).size())),
        lanes(static_cast<int>((Axis == Lanes::queries ? region.queries : region.keys).size())),
        region_(region),
        origin_(region.point<Real>(region.queries.begin, region.keys.begin)) {}

  Point<Real> point(int line, int lane) const {
    return Axis == Lanes::queries ? moved(origin_, lane, line) : moved(origin_, line, lane);
  }

  Box<Real> box() const { return region_.box<Real>(); }

  Isa isa;
  int lines;
  int lanes;

 private:
  Region region_;
  Point<Real> origin_;
};

/// The same for a GatheredTile. Its heads vary with its queries, and its distances have no pattern.
template <class Real>
class Grid<Real, Lanes::gathered> {
  template <class Tree>
  static consteval Dependence dependence_in_tile() {
    constexpr bool on_row = reads_query<Tree> || reads<Tree, Input::head>;
    if (reads<Tree, Input::score> || (on_row && reads_key<Tree>)) return Dependence::pair;
    return on_row ? Dependence::query : dependence_of<Tree>();
  }

 public:
  static constexpr Dependence along_lanes = Dependence::query;
  template <class Tree>
  static constexpr Dependence dependence = dependence_in_tile<Tree>();

  Grid(const Region& tile, Isa)
      : tile_(static_cast<const GatheredTile&>(tile)),
        origin_(tile.point<Real>(tile.queries.begin, tile.keys.begin)),
        lines(static_cast<int>(tile_.line_keys.size())),
        lanes(static_cast<int>(tile_.lane_heads.size())) {}

  Point<Real> point(int line, int lane) const {
    const auto query = static_cast<std::int32_t>(
        tile_.lane_queries[static_cast<std::size_t>(lane)] - tile_.queries.begin);
    const auto key = static_cast<std::int32_t>(tile_.line_keys[static_cast<std::size_t>(line)] -
                                               tile_.keys.begin);
    Point<Real> at = moved(origin_, query, key);
    at[Input::head] = tile_.lane_heads[static_cast<std::size_t>(lane)];
    return at;
  }

 private:
  const GatheredTile& tile_;
  Point<Real> origin_;

 public:
  int lines;
  int lanes;
};

/// A leaf that holds a subtree's values over a tile. They are indexed by line, by lane, or, if both
/// flags are set, by lane minus line.
template <class T, class Real, Lanes Axis, bool ByLine, bool ByLane>
struct Hoisted {
  using type = T;

  template <class Tree>
  Hoisted(const Tree& tree, const Grid<Real, Axis>& grid) {
    if constexpr (!ByLane) {
      for (int line = 0; line < grid.lines; ++line)
        values[line] = value_of(tree, grid.point(line, 0));
    } else {
      // Only the tile's own pairs are evaluated: integer overflow has been ruled out for no others.
      if constexpr (requires { tree.op.fills_distances; }) {
        tree.op.fill(child<0>(tree), grid, values + origin);
      } else {
        for (int line = 1; ByLine && line < grid.lines; ++line)
          values[origin - line] = value_of(tree, grid.point(line, 0));
        for (int lane = 0; lane < grid.lanes; ++lane)
          values[origin + lane] = value_of(tree, grid.point(0, lane));
      }
      for (int spare = 0; spare < widest_vector; ++spare) values[origin + grid.lanes + spare] = 0;
    }
  }

  HEED_DETAIL_FUNCTION T at(std::int64_t line, std::int64_t lane) const {
    const std::int64_t index = ByLane ? origin + lane - (ByLine ? line : 0) : line;
    if constexpr (std::same_as<T, bool>) {
      return values[index] != 0;
    } else {
      return values[index];
    }
  }

  static constexpr int origin = ByLine && ByLane ? max_lines<Axis> : 0;

  // A condition is stored at the size of a score, so that a vector holds as many of each.
  std::conditional_t<std::same_as<T, bool>, BitsOf<Real>, T>
      values[(ByLine ? max_lines<Axis> : 0) + (ByLane ? max_lanes<Axis> + widest_vector : 0)];
};

template <class T, class Real, Lanes Axis, bool ByLine, bool ByLane>
HEED_DETAIL_FUNCTION T value_of(const Hoisted<T, Real, Axis, ByLine, ByLane>& hoisted,
                                const Cell<Real>& cell) {
  return hoisted.at(cell.line, cell.lane);
}

/// Whether each projection in a tree names one row of its table throughout `box`, as a clipped
/// distance does far from the diagonal.
template <class Tree, class Real>
bool has_fixed_rows([[maybe_unused]] const Tree& tree, [[maybe_unused]] const Box<Real>& box) {
  if constexpr (!reads_projection<Tree>) {
    return true;
  } else if constexpr (is_projected<decltype(Tree::op)>) {
    const auto rows = bounds_of(child<3>(tree), box);
    return rows.lo == rows.hi;
  } else {
    return [&]<class T, class Op, class... Children>(const Node<T, Op, Children...>& node) {
      return (has_fixed_rows(child<Children::index>(node), box) && ...);
    }(tree);
  }
}

template <bool FixedRows, class Tree, class Real, Lanes Axis>
auto hoist(const Tree& tree, const Grid<Real, Axis>& grid);

template <bool FixedRows, class T, class Op, class... Children, class Real, Lanes Axis>
auto hoist_children(const Node<T, Op, Children...>& node, const Grid<Real, Axis>& grid) {
  // Built in place, since the leaves are large.
  return Node<
      T, Op,
      Child<Children::index, decltype(hoist<FixedRows>(child<Children::index>(node), grid))>...>{
      {hoist<FixedRows>(child<Children::index>(node), grid)}..., node.op};
}

/// Clamps an index on one axis of a table, and multiplies it by that axis's stride.
struct AxisOffset {
  template <class Index>
  HEED_DETAIL_FUNCTION std::int64_t value(Index index) const {
    return (clamped<std::int64_t>(index, first, first + extent - 1) - first) * stride;
  }

  template <class Index>
  HEED_DETAIL_FUNCTION Interval<std::int64_t> bounds(Interval<Index> index) const {
    return {value(index.lo), value(index.hi)};
  }

  std::int64_t extent;
  std::int64_t stride;
  std::int64_t first = 0;  ///< the index of the entry at offset 0
};

/// Reads a table at the sum of its children's offsets.
template <class T, class Entry>
struct Fetch {
  template <class... Offsets>
  HEED_DETAIL_FUNCTION T value(Offsets... offsets) const {
    return static_cast<T>(data[(offsets + ...)]);  // NOLINT(bugprone-signed-char-misuse): a number
  }

  const Entry* data;
};

/// Rewrites a look-up as a Fetch at a sum of AxisOffsets, so that each axis can be hoisted alone.
template <class T, class Op, class... Children>
auto by_offsets(const Node<T, Op, Children...>& lookup) {
  const Op& table = lookup.op;
  std::int64_t first[sizeof...(Children)] = {};
  if constexpr (is_projected<Op>) first[3] = table.first_row;  // the axis of the table's rows
  return make_node<T>(
      Fetch<T, typename Op::entry_type>{table.data},
      make_node<std::int64_t>(AxisOffset{table.extent[Children::index],
                                         table.stride[Children::index], first[Children::index]},
                              child<Children::index>(lookup))...);
}

/// Returns a tree with the same values on the tile, to be evaluated at Cells. `FixedRows` says that
/// it `has_fixed_rows` there.
template <bool FixedRows, class Tree, class Real, Lanes Axis>
auto hoist(const Tree& tree, [[maybe_unused]] const Grid<Real, Axis>& grid) {
  using T = typename Tree::type;
  constexpr Dependence dependence = Grid<Real, Axis>::template dependence<Tree>;
  if constexpr (dependence == Dependence::nothing) {
    return Node<T, Number<T>>{{value_of(tree, grid.point(0, 0))}};
  } else if constexpr (dependence == Dependence::distance) {
    return Hoisted<T, Real, Axis, true, true>(tree, grid);
  } else if constexpr (dependence != Dependence::pair) {
    constexpr bool by_lane = dependence == Grid<Real, Axis>::along_lanes;
    return Hoisted<T, Real, Axis, !by_lane, by_lane>(tree, grid);
  } else if constexpr (std::same_as<Tree, ScoreVariable<Real>>) {
    return tree;
  } else if constexpr (FixedRows && requires { requires is_projected<decltype(Tree::op)>; }) {
    return Hoisted<T, Real, Axis, false, true>(tree, grid);
  } else if constexpr (LookupNode<Tree>) {
    return hoist_children<FixedRows>(by_offsets(tree), grid);
  } else {
    return hoist_children<FixedRows>(tree, grid);
  }
}

}  // namespace heed::detail::cpu
