#pragma once

// A mask with a list of keys is run by gathering: a kernel visits the keys on each query's list,
// and of the others only those that the mask may keep although they are not listed. One list of the
// mask drives this. Any other is just a condition.

#include <concepts>

#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/ops/key_list.hpp"
#include "heed/detail/dsl/stop.hpp"
#include "heed/dsl/ops/logic.hpp"

namespace heed::detail {

/// Whether a mask keeps only listed keys, as far as its type shows.
template <class Mask>
inline constexpr bool needs_list = false;
template <class Op, class... Children>
inline constexpr bool needs_list<Node<bool, Op, Children...>> =
    std::same_as<Op, Listed> ||
    (is_among<Op, And, Then> && (needs_list<typename Children::tree_type> || ...));

/// Whether a call gathers. Where each pair has an entry in the input or the output, it cannot gain.
template <class Fused, class Traits>
inline constexpr bool gathers =
    reads_list<typename Fused::mask_type> && Traits::stop == Stop::output && !Traits::given_scores;

/// The driving list of a mask that needs it. It is evaluated only at listed keys.
struct KnownListed {
  HEED_DETAIL_FUNCTION static bool value() { return true; }
  HEED_DETAIL_FUNCTION static Interval<bool> bounds() { return {true, true}; }
};

/// The driving list, for a search that takes listed and unlisted keys apart.
struct AssumedListed {
  bool value() const { return is_listed; }
  Interval<bool> bounds() const { return {is_listed, is_listed}; }

  bool is_listed = false;
};

/// The driving list of any other mask.
struct MaybeListed : Listed {};

/// The mask, with `Driver` in the place of the list that is to drive, which goes to `lists`.
template <class Driver, bool IsNeeded, class Op, class... Children>
auto mask_with_driver(const Node<bool, Op, Children...>& mask, KeyLists& lists) {
  if constexpr (std::same_as<Op, Listed>) {
    lists = mask.op;  // NOLINT(cppcoreguidelines-slicing)
    if constexpr (!std::same_as<Driver, MaybeListed>) {
      return Node<bool, Driver>{};
    } else {
      return make_node<bool>(MaybeListed{mask.op}, child<Children::index>(mask)...);
    }
  } else {
    using First = std::remove_cvref_t<decltype(child<0>(mask))>;
    constexpr std::size_t driving = (IsNeeded ? needs_list<First> : reads_list<First>) ? 0 : 1;
    const auto of_child = [&]<std::size_t Index, class Tree>(const Child<Index, Tree>& one) {
      if constexpr (Index == driving) {
        return mask_with_driver<Driver, IsNeeded>(one.tree, lists);
      } else {
        return one.tree;
      }
    };
    return make_node<bool>(mask.op, of_child(static_cast<const Children&>(mask))...);
  }
}

/// The same for a formula. Without `IsExact`, the kernel may visit more than it must.
template <bool IsExact = true, class Fused>
auto with_driver(const Fused& fused, KeyLists& lists) {
  constexpr bool is_needed = needs_list<typename Fused::mask_type>;
  using Driver = std::conditional_t<IsExact && is_needed, KnownListed, MaybeListed>;
  return fused.with_mask(mask_with_driver<Driver, is_needed>(fused.mask, lists));
}

template <class Fused>
KeyLists driving_lists(const Fused& fused) {
  KeyLists lists{};
  with_driver(fused, lists);
  return lists;
}

/// Bounds on such a mask, given bounds on whether the keys are on the driving list.
template <class Op, class... Children, class Real>
HEED_DETAIL_FUNCTION Interval<bool> bounds_given(const Node<bool, Op, Children...>& mask,
                                                 [[maybe_unused]] const Box<Real>& box,
                                                 [[maybe_unused]] Interval<bool> listed) {
  if constexpr (is_among<Op, KnownListed, MaybeListed>) {
    return listed;
  } else if constexpr (std::same_as<Op, Then>) {
    Box<Real> next = box;
    next.score = bounds_of(child<0>(mask), box);
    return bounds_given(child<1>(mask), next, listed);
  } else if constexpr (is_among<Op, And, Or, Not>) {
    return mask.op.bounds(bounds_given(child<Children::index>(mask), box, listed)...);
  } else {
    return bounds_of(mask, box);
  }
}

template <class Real, class Mask>
HEED_DETAIL_FUNCTION Coverage coverage_given(const Mask& mask, const Region& region,
                                             Interval<bool> listed) {
  return coverage_from(bounds_given(mask, region.box<Real>(), listed));
}

}  // namespace heed::detail
