#pragma once

// Memoises expensive functions of the distance q_pos - k_pos. Hoisting evaluates such a function
// once for each distance in each tile. A memo keeps the values for the whole call, and the first
// thread to need a value computes it.

#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/cpu/clones.hpp"
#include "heed/detail/cpu/hoist.hpp"
#include "heed/detail/dsl/tree/cost.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::cpu {

/// The cost of reading a memo, in the units of cost_of. Only a costlier tree gets a memo.
inline constexpr int cost_of_memo_read = 16;

/// Converts q_pos - k_pos to the lane's position minus the line's position.
template <Lanes Axis>
std::int64_t along_lanes(std::int64_t distance_back) {
  return Axis == Lanes::queries ? distance_back : -distance_back;
}

HEED_DETAIL_BEGIN_LOOPS

/// An operation that supplies Hoisted with its child's values, from the memo where it has them. The
/// memo has a row for each head and each sequence, if the values differ between those.
template <class T>
struct DistanceMemo {
  using Bits = BitsOf<T>;
  static constexpr bool fills_distances = true;
  /// Marks an empty entry. A value that happens to have these bits is recomputed every time.
  static constexpr Bits unknown = ~Bits{0};
  static constexpr int run_length = widest_vector;

  /// Sets `values[lane - line]` for the pairs of a tile. It may write up to a vector further.
  template <class Tree, class Real, Lanes Axis, class Stored>
  void fill(const Tree& tree, const Grid<Real, Axis>& grid, Stored* values) const {
    if constexpr (Axis == Lanes::keys) {
      // In decode a tile has about as many distances as pairs, so first try the bounds: a far tile
      // often has a single value.
      if (const Interval<T> all = bounds_of(tree, grid.box()); all.lo == all.hi && !all.irregular) {
        for (int n = 1 - grid.lines; n < grid.lanes; ++n) values[n] = all.lo;
        return;
      }
    }
    const Point<Real> corner = grid.point(0, 0);
    const std::int64_t distance_back = std::int64_t{corner[Input::q_pos]} - corner[Input::k_pos];
    const std::int64_t at_corner = along_lanes<Axis>(distance_back) - distances.begin;
    Bits* const line =
        memory + corner[Input::batch] * batch_stride + corner[Input::head] * head_stride;
    for (int first = 1 - grid.lines; first < grid.lanes; first += run_length) {
      const int count = min(run_length, grid.lanes - first);
      const bool has_memory =
          at_corner + first >= 0 && at_corner + first + count <= distances.size();
      Bits* const slots = has_memory ? line + (at_corner + first) : nullptr;
      Bits run[run_length] = {};
      bool known = has_memory;
      for (int i = 0; has_memory && i < count; ++i) {
        run[i] = __atomic_load_n(slots + i, __ATOMIC_RELAXED);
        known = both(known, run[i] != unknown);
      }
      if (!known) {
        run_clone<DistanceMemo>(grid.isa, tree, grid, first, &run[0]);
        // Threads that race store the same bits.
        for (int i = 0; has_memory && i < count; ++i)
          __atomic_store_n(slots + i, run[i], __ATOMIC_RELAXED);
      }
      for (int i = 0; i < run_length; ++i) values[first + i] = bit_cast<Whole>(run[i]);
    }
  }

  /// Computes `run_length` distances. It always does a whole run, so that every distance goes
  /// through the same instructions and gets the same bits.
  template <int VectorBytes, class Tree, class Real, Lanes Axis>
  static void run(const Tree& shared_tree, const Grid<Real, Axis>& tile, int first, Bits* bits) {
    [[maybe_unused]] constexpr int lanes = VectorBytes / 4;
    const Tree tree = shared_tree;  // copies, which the stores below cannot alias
    const Grid<Real, Axis> grid = tile;
    const auto at = [&](int i) {
      const int distance = min(first + i, grid.lanes - 1);
      return bit_cast<Bits>(
          static_cast<Whole>(value_of(tree, grid.point(max(-distance, 0), max(distance, 0)))));
    };
    HEED_DETAIL_SIMD(lanes)
    for (int i = 0; i < run_length; ++i) bits[i] = at(i);
  }

  /// T, with bool widened to the size of Bits.
  using Whole = std::conditional_t<std::same_as<T, bool>, Bits, T>;

  Bits* memory = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t head_stride = 0;
  Range distances;  ///< those in the memo, as `along_lanes` gives them
};

HEED_DETAIL_END_LOOPS

/// Attaches a DistanceMemo to each expensive subtree that depends only on the distance.
template <Lanes Axis, class Space>
class DistanceMemos {
 public:
  /// With a null `lease`, nothing is memoised.
  DistanceMemos(const Space& space, const Problem& problem, WorkspaceLease* lease)
      : space_(space), problem_(problem), lease_(lease) {}

  /// Returns a tree with the same values, valid as long as the lease. It can only be hoisted.
  template <class Tree>
  auto attach(const Tree& tree) {
    constexpr bool expensive = Axis != Lanes::gathered && cost_of<Tree> > cost_of_memo_read &&
                               reads_query<Tree> && reads_key<Tree>;
    if constexpr (!expensive) {
      return tree;
    } else if constexpr (dependence_of<Tree>() == Dependence::distance) {
      return make_node<typename Tree::type>(make_memo<Tree>(), tree);
    } else if constexpr (LookupNode<Tree>) {
      return attach_to_children(by_offsets(tree));  // as hoisting would
    } else {
      return attach_to_children(tree);
    }
  }

 private:
  template <class T, class Op, class... Children>
  auto attach_to_children(const Node<T, Op, Children...>& node) {
    return make_node<T>(node.op, attach(child<Children::index>(node))...);
  }

  /// Allocates a memo for all distances, or for as many of the nearest as fit in half of the
  /// remaining budget, which leaves room for later memos.
  template <class Tree>
  DistanceMemo<typename Tree::type> make_memo() {
    using Bits = BitsOf<typename Tree::type>;
    if (lease_ == nullptr) return {};
    const bool by_sequence =
        reads<Tree, Input::batch> ||
        (reads<Tree, Input::q_index, Input::k_index> && problem_.varies_by_sequence());
    const bool by_head = reads<Tree, Input::head, Input::kv_head>;
    const std::int64_t heads = by_head ? problem_.heads() : 1;
    const std::int64_t lines = (by_sequence ? problem_.batches() : 1) * heads;
    const Range all = distances_in_use();
    const std::int64_t length = all.empty() ? 0 : min(all.size(), budget_ / 2 / lines);
    if (length == 0 || problem_.queries() == 1) return {};
    const std::int64_t first = clamped(-length / 2, all.begin, all.end - length);
    Bits* const memory = lease_->take<Bits>(space_, lines * length);
    std::memset(memory, 0xff, static_cast<std::size_t>(lines * length) * sizeof(Bits));
    budget_ -= lines * length;
    return {
        memory, by_sequence ? heads * length : 0, by_head ? length : 0, {first, first + length}};
  }

  Range distances_in_use() const {
    Range all;
    for_each_region(problem_, true, [&](const Region& region) {
      const std::int64_t shift = region.query_offset - region.key_offset;
      for (const std::int64_t distance_back : {region.queries.begin - (region.keys.end - 1),
                                               region.queries.end - 1 - region.keys.begin}) {
        const std::int64_t distance = along_lanes<Axis>(shift + distance_back);
        all = all.empty() ? Range{distance, distance + 1}
                          : Range{min(all.begin, distance), max(all.end, distance + 1)};
      }
    });
    return all;
  }

  /// Caps the workspace that all of a call's memos take: 8 MiB in float.
  static constexpr std::int64_t max_memo_values = 1 << 21;

  const Space& space_;
  const Problem& problem_;
  WorkspaceLease* lease_;
  std::int64_t budget_ = max_memo_values;
};

}  // namespace heed::detail::cpu
