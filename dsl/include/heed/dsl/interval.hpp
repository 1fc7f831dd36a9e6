#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/scalar.hpp"

namespace heed {

/// Bounds on a value: it lies in [lo, hi], unless `irregular` is set and it is NaN.
///
/// Bounds may be wider than the truth, which costs time, but never narrower. A condition is always
/// true if `lo` is, and never true unless `hi` is.
template <class T>
struct Interval {
  T lo;
  T hi;
  /// A floating-point value may be NaN; the integer operation that gave it may have wrapped.
  bool irregular = false;

  /// Bounds that hold for any value of T.
  HEED_DETAIL_FUNCTION static Interval everything() {
    return {detail::lowest<T>, detail::highest<T>, std::floating_point<T>};
  }

  HEED_DETAIL_FUNCTION static Interval exactly(T x) {
    return detail::is_nan(x) ? everything() : Interval{x, x};
  }

  HEED_DETAIL_FUNCTION bool contains(T x) const { return lo <= x && x <= hi; }
};

namespace detail {

template <class T>
HEED_DETAIL_FUNCTION Interval<T> hull(Interval<T> a, Interval<T> b) {
  return {min(a.lo, b.lo), max(a.hi, b.hi), a.irregular || b.irregular};
}

template <class T>
HEED_DETAIL_FUNCTION bool may_be_nan(Interval<T> x) {
  return std::floating_point<T> && x.irregular;
}

template <class T>
HEED_DETAIL_FUNCTION bool may_be_infinite(Interval<T> x) {
  return std::floating_point<T> && (x.lo == lowest<T> || x.hi == highest<T>);
}

__extension__ using Int128 = __int128;

/// A type that holds the exact sum or product of two integers T. Floating-point types stay as they
/// are: rounding keeps order, so rounded ends bound a rounded result.
template <class T>
using Wider = std::conditional_t<std::floating_point<T>, T,
                                 std::conditional_t<sizeof(T) == 8, Int128, std::int64_t>>;

template <class T>
HEED_DETAIL_FUNCTION Wider<T> wider(T x) {
  return x;
}

/// Bounds of type T on a result that lies between the least and the greatest of the candidates.
template <class T, class Wide, class... Rest>
HEED_DETAIL_FUNCTION Interval<T> spanning(bool nan, Wide first, Rest... rest) {
  Wide lo = first;
  Wide hi = first;
  ((lo = min(lo, rest), hi = max(hi, rest)), ...);
  const bool lost = std::floating_point<T> ? (is_nan(first) || ... || is_nan(rest))
                                           : lo < lowest<T> || hi > highest<T>;
  if (lost) return {lowest<T>, highest<T>, true};
  return {static_cast<T>(lo), static_cast<T>(hi), nan};
}

/// Widens floating-point bounds by at least `ulps`, for a value that is not computed just as its
/// ends were.
template <class T>
HEED_DETAIL_FUNCTION Interval<T> loosened(Interval<T> x, [[maybe_unused]] int ulps) {
  if constexpr (std::floating_point<T>) {
    const auto below = [slack = static_cast<T>(ulps) * epsilon<T>](T end) {
      end = min(end, largest_finite<T>);
      return end - (abs(end) * slack + least_normal<T>);
    };
    return {below(x.lo), -below(-x.hi), x.irregular};
  } else {
    return x;
  }
}

}  // namespace detail
}  // namespace heed
