#pragma once

// floor, sqrt, exp, log, tanh, sigmoid, softplus, erf, sin and cos. An integer argument is
// converted first.

#include <concepts>
#include <numbers>

#include "heed/dsl/expression.hpp"
#include "heed/dsl/math.hpp"

namespace heed {
namespace detail {

/// Twice the error of any of these functions on any target, since an end and a value between the
/// ends may err in opposite directions.
inline constexpr int elementary_slack = 16;

/// Bounds on a rising function whose values lie in [least, most].
template <class Op, class T>
HEED_DETAIL_FUNCTION Interval<T> rising(Interval<T> x, T least, T most) {
  const auto ends = loosened(Interval<T>{Op::value(x.lo), Op::value(x.hi)}, elementary_slack);
  return {max(ends.lo, least), min(ends.hi, most), x.irregular};
}

/// The part of an argument that is not negative. The rest gives NaN.
template <class T>
HEED_DETAIL_FUNCTION Interval<T> nonnegative(Interval<T> x) {
  return {max(x.lo, T{0}), max(x.hi, T{0}), x.irregular || x.lo < 0};
}

/// Bounds on a sine or cosine. Its derivative is at most 1, so it stays near its value at one end.
template <class Op, class T>
HEED_DETAIL_FUNCTION Interval<T> wave(Interval<T> x) {
  if (may_be_infinite(x)) return {-1, 1, true};
  const T reach = (x.hi - x.lo) + elementary_slack * epsilon<T>;
  const T start = Op::value(x.lo);
  return {max(start - reach, T{-1}), min(start + reach, T{1}), x.irregular};
}

/// What the elementary functions share. Each is about 20 vector instructions in float, and a call
/// to the C library in double.
struct Elementary {
  static constexpr int cost = 20;
  template <class T>
  static constexpr bool is_scalar = std::same_as<T, double>;
};

struct Floor {
  static constexpr const char* name = "floor";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::floor(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return {value(x.lo), value(x.hi), x.irregular};
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static Zero derivative(T) {
    return {};
  }
};

struct Sqrt : Elementary {
  static constexpr const char* name = "sqrt";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::sqrt(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Sqrt, T>(nonnegative(x), 0, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return T{0.5} / value(x);
  }
};

struct Exp : Elementary {
  static constexpr const char* name = "exp";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::exp(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Exp, T>(x, 0, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return value(x);
  }
};

struct Log : Elementary {
  static constexpr const char* name = "log";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::log(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Log, T>(nonnegative(x), lowest<T>, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return 1 / x;
  }
};

struct Tanh : Elementary {
  static constexpr const char* name = "tanh";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::tanh(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Tanh, T>(x, -1, 1);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    const T y = value(x);
    return (1 - y) * (1 + y);
  }
};

struct Logistic : Elementary {
  static constexpr const char* name = "sigmoid";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::sigmoid(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    // Below this e^-x overflows, so the result is exactly 0.
    constexpr T vanishing = sizeof(T) == 4 ? -89 : -710;
    return rising<Logistic, T>(x, 0, x.hi < vanishing ? 0 : 1);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    const T y = value(-abs(x));  // the small one, as 1 - y cancels for the other
    return y * (1 - y);
  }
};

struct Softplus : Elementary {
  static constexpr const char* name = "softplus";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::softplus(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Softplus, T>(x, 0, highest<T>);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return math::sigmoid(x);
  }
};

struct Erf : Elementary {
  static constexpr const char* name = "erf";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::erf(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return rising<Erf, T>(x, -1, 1);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return 2 * std::numbers::inv_sqrtpi_v<T> * math::exp(-x * x);
  }
};

struct Sin : Elementary {
  static constexpr const char* name = "sin";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::sin(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return wave<Sin>(x);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return math::cos(x);
  }
};

struct Cos : Elementary {
  static constexpr const char* name = "cos";
  template <class T>
  HEED_DETAIL_FUNCTION static T value(T x) {
    return math::cos(x);
  }
  template <class T>
  HEED_DETAIL_FUNCTION static Interval<T> bounds(Interval<T> x) {
    return wave<Cos>(x);
  }
  template <int, class T>
  HEED_DETAIL_FUNCTION static T derivative(T x) {
    return -math::sin(x);
  }
};

template <class Op, class Tree>
auto elementary(const Expression<Tree>& x) {
  using T = Common<Accumulator, typename Tree::type>;
  return operation<T, T>(Op{}, x);
}

}  // namespace detail

/// An integer stays as it is.
template <class Tree>
auto floor(const Expression<Tree>& x) {
  if constexpr (std::integral<typename Tree::type>) {
    return x;
  } else {
    return detail::elementary<detail::Floor>(x);
  }
}

template <class Tree>
auto sqrt(const Expression<Tree>& x) {
  return detail::elementary<detail::Sqrt>(x);
}

template <class Tree>
auto exp(const Expression<Tree>& x) {
  return detail::elementary<detail::Exp>(x);
}

template <class Tree>
auto log(const Expression<Tree>& x) {
  return detail::elementary<detail::Log>(x);
}

template <class Tree>
auto tanh(const Expression<Tree>& x) {
  return detail::elementary<detail::Tanh>(x);
}

template <class Tree>
auto sigmoid(const Expression<Tree>& x) {
  return detail::elementary<detail::Logistic>(x);
}

/// `log(1 + exp(x))`, which does not overflow.
template <class Tree>
auto softplus(const Expression<Tree>& x) {
  return detail::elementary<detail::Softplus>(x);
}

template <class Tree>
auto erf(const Expression<Tree>& x) {
  return detail::elementary<detail::Erf>(x);
}

template <class Tree>
auto sin(const Expression<Tree>& x) {
  return detail::elementary<detail::Sin>(x);
}

template <class Tree>
auto cos(const Expression<Tree>& x) {
  return detail::elementary<detail::Cos>(x);
}

}  // namespace heed
