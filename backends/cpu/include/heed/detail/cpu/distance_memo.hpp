#pragma once

// Hoisting evaluates a function of distance once a tile for each distance. That is still too often
// for a dear one, so its values are remembered for the whole call, as the threads come upon them.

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

/// What recalling a value costs, in the units of cost_of.
inline constexpr int cost_of_memo_read = 16;

/// From q_pos - k_pos to the position along the lanes less the other.
template <Lanes Axis>
std::int64_t along_lanes(std::int64_t distance_back) {
  return Axis == Lanes::queries ? distance_back : -distance_back;
}

HEED_DETAIL_BEGIN_LOOPS

/// An operation that gives Hoisted its operand's values, from memory if it can. A line of memory
/// holds those of one head or of all, in one batch item or in all.
template <class T>
struct DistanceMemo {
  using Bits = BitsOf<T>;
  static constexpr bool fills_distances = true;
  /// A value that happens to have these bits is worked out every time.
  static constexpr Bits unknown = ~Bits{0};
  static constexpr int run_length = widest_vector;

  /// Sets `values[lane - line]` for the pairs of a tile, and may go a vector beyond.
  template <class Tree, class Real, Lanes Axis, class Stored>
  void fill(const Tree& tree, const Grid<Real, Axis>& grid, Stored* values) const {
    if constexpr (Axis == Lanes::keys) {
      // A far tile often has one value, and with few queries it has about as many distances as
      // pairs.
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

  /// Works out a run of distances. Always a whole one, so that each goes through the same code.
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

  /// T, at the size of Bits.
  using Whole = std::conditional_t<std::same_as<T, bool>, Bits, T>;

  Bits* memory = nullptr;
  std::int64_t batch_stride = 0;
  std::int64_t head_stride = 0;
  Range distances;  ///< the position along the lanes, less the other
};

HEED_DETAIL_END_LOOPS

/// Gives the dear parts of a call's trees their memory.
template <Lanes Axis, class Space>
class DistanceMemos {
 public:
  /// If it has no `lease`, nothing is remembered.
  DistanceMemos(const Space& space, const Problem& problem, WorkspaceLease* lease)
      : space_(space), problem_(problem), lease_(lease) {}

  /// A tree with the same values, for as long as the lease lasts. It is only for hoisting.
  template <class Tree>
  auto attach(const Tree& tree) {
    constexpr bool expensive =
        cost_of<Tree> > cost_of_memo_read && reads_query<Tree> && reads_key<Tree>;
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

  /// For all distances, or for as many of the nearest as half of the budget holds.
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

  const Space& space_;
  const Problem& problem_;
  WorkspaceLease* lease_;
  std::int64_t budget_ = 1 << 21;  ///< values
};

}  // namespace heed::detail::cpu
