#pragma once

// What the source that the Python package writes needs beyond Heed's language: the functions of
// PyTorch's that cannot be put together exactly from its operations.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>

#include "heed/kernel.hpp"

namespace heed::detail::traced {

/// A number as an expression.
template <Numeric T>
auto constant(T number) {
  return Expression(tree_of(number));
}

/// `lookup`, in double even in a float kernel.
template <class View, class... Indices>
auto lookup_double(const View& view, const Indices&... indices) {
  return Expression(
      make_node<double>(named_table(nullptr, view.label(), view),
                        convert<Common<std::int32_t, TypeOf<Indices>>>(tree_of(indices))...));
}

/// An index that counts from the end if it is negative, as in Python.
template <class Index>
struct FromEnd {
  using Argument = Index;
  static constexpr const char* name = "from_end";

  KOKKOS_FUNCTION Index value(Index index) const { return index + (index < 0 ? extent : 0); }
  KOKKOS_FUNCTION Interval<Index> bounds(Interval<Index> index) const {
    if (index.lo >= 0 || index.hi < 0) return {value(index.lo), value(index.hi)};
    return {min(value(index.lo), Index{0}), max(index.hi, value(-1))};
  }

  Index extent;
};

template <class Tree>
auto from_end(const Expression<Tree>& index, std::int64_t extent) {
  using Index = typename Tree::type;
  if (extent > highest<Index>)
    fail("lookup", {"an axis has ", extent, " entries, expected an index of 64 bits"});
  return call(FromEnd<Index>{static_cast<Index>(extent)}, index);
}

/// To the nearest integer, and at a tie to the even one.
struct Round {
  static constexpr const char* name = "round";

  template <class T>
  KOKKOS_FUNCTION static T value(T x) {
    return std::rint(x);
  }
  template <class T>
  KOKKOS_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return {value(x.lo), value(x.hi)};
  }
  template <class T>
  KOKKOS_FUNCTION static T derivative(T) {
    return 0;
  }
};

/// Python's // on floating point. floor(a / b) is one too many if the quotient rounds up to an
/// integer.
struct FloorDivide {
  static constexpr const char* name = "floor_divide";

  template <class T>
  KOKKOS_FUNCTION static T value(T a, T b) {
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    return std::rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  }
  template <class T>
  KOKKOS_FUNCTION static Interval<T> bounds(Interval<T> a, Interval<T> b) {
    if (b.contains(0) || may_be_infinite(a)) return Interval<T>::everything();
    const Interval<T> quotient = loosened(Divide::bounds(a, b), elementary_slack);
    return {math::floor(quotient.lo) - (a.lo < 0 || b.lo < 0 ? 1 : 0), math::floor(quotient.hi),
            quotient.irregular};
  }
  template <class T>
  KOKKOS_FUNCTION static Kokkos::Array<T, 2> derivative(T, T) {
    return {0, 0};
  }
};

/// Min or Max, with the gradient of a tie shared, as torch.minimum and torch.maximum have it.
template <class Op>
struct SharingTies : Op {
  template <class T>
  KOKKOS_FUNCTION static Kokkos::Array<T, 2> derivative(T a, T b) {
    const T first = a == b ? T{0.5} : Op::template derivative<0>(a, b);
    return {first, 1 - first};
  }
};
using Minimum = SharingTies<Min>;
using Maximum = SharingTies<Max>;

struct Detach {
  static constexpr const char* name = "detach";

  template <class T>
  KOKKOS_FUNCTION static T value(T x) {
    return x;
  }
  template <class T>
  KOKKOS_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return x;
  }
  template <class T>
  KOKKOS_FUNCTION static T derivative(T) {
    return 0;
  }
};

}  // namespace heed::detail::traced
