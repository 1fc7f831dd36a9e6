#pragma once

// The value of a tree in double, with an error interval: how far from it rounding may take a
// kernel.
//
// Each operation is tried at the corners of its children's ranges, so it needs no rule of its own,
// and a user's bounds, which may be the very thing at fault, play no part.

#include <concepts>

#include "heed/detail/dsl/ops/key_list.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/tree/cost.hpp"
#include "heed/detail/dsl/tree/value.hpp"

namespace heed::detail {

/// A value, and the least and the greatest that a kernel may find in its place.
template <class T>
struct ErrorInterval {
  ErrorInterval(T x = {}) : value(x), lo(x), hi(x) {}
  ErrorInterval(T x, T least, T greatest) : value(x), lo(least), hi(greatest) {}

  T value;
  T lo;
  T hi;

  bool is_certain() const { return !(lo < hi); }

  /// Widens the interval to hold `x`, unless that is NaN.
  void admit(T x) {
    lo = min(lo, x);
    hi = max(hi, x);
  }

  /// Moves each finite end outward, by `margin` and by a `share` of its own size.
  void widen(T margin, T share = 0) {
    if (abs(lo) < highest<T>) lo -= margin + share * abs(lo);
    if (abs(hi) < highest<T>) hi += margin + share * abs(hi);
  }
};

struct InexactPoint {
  Point<double> at;  ///< all the inputs except the score
  ErrorInterval<double> score;
  double projection_error = 0;  ///< of the query's product with any row of a table
};

// `rounded` is the same tree, lowered as the kernel has it. Its tables are not read.

template <Input Which, class T, class Rounded>
ErrorInterval<T> error_interval_of(const Variable<Which, T>&, const Rounded&,
                                   const InexactPoint& point) {
  if constexpr (Which == Input::score) {
    return point.score;
  } else {
    return {point.at[Which]};
  }
}

template <class T, class Op, class RoundedT, class RoundedOp, class... Rounded, class... Ts>
ErrorInterval<T> error_interval_of_operation(
    const Op& op, [[maybe_unused]] const Node<RoundedT, RoundedOp, Rounded...>& rounded,
    const ErrorInterval<Ts>&... x) {
  ErrorInterval<T> result{op.value(x.value...)};
  const bool certain = (x.is_certain() && ...);
  for (unsigned corner = 0; !certain && corner < 1U << sizeof...(Ts); ++corner) {
    result.admit(op.value(((corner >> Rounded::index & 1) != 0 ? x.hi : x.lo)...));
  }
  if constexpr (!is_table<Op> && !is_projected<Op> && !std::same_as<Op, Listed>) {
    // This finds what cancels inside a user's function. An overflow is no matter of rounding.
    const T narrow = rounded.op.value(static_cast<typename Rounded::tree_type::type>(x.value)...);
    if (std::integral<T> || (lowest<T> < narrow && narrow < highest<T>)) result.admit(narrow);
  }
  if constexpr (std::floating_point<T>) {
    const bool exact = result.is_certain() && static_cast<float>(result.value) == result.value;
    // A basic operation rounds once. The elementary functions are within 3 ulps (math.hpp).
    constexpr int ulps = cost_of_operation<Op>() > 1 ? 4 : 1;
    if (!exact) result.widen(least_normal<RoundedT>, ulps * epsilon<RoundedT>);
  }
  return result;
}

template <class T, class Op, class... Children, class Rounded>
ErrorInterval<T> error_interval_of(const Node<T, Op, Children...>& node, const Rounded& rounded,
                                   [[maybe_unused]] const InexactPoint& point) {
  if constexpr (std::same_as<Op, Then>) {
    InexactPoint next = point;
    next.score = error_interval_of(child<0>(node), child<0>(rounded), point);
    return error_interval_of(child<1>(node), child<1>(rounded), next);
  } else {
    ErrorInterval<T> result = error_interval_of_operation<T>(
        node.op, rounded,
        error_interval_of(child<Children::index>(node), child<Children::index>(rounded), point)...);
    if constexpr (is_projected<Op>) result.widen(point.projection_error);
    return result;
  }
}

}  // namespace heed::detail
