#pragma once

#include <concepts>
#include <type_traits>

#include "heed/detail/dsl/tree/lower.hpp"
#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

template <class Function, class... Arguments>
concept Bounded = requires(const Function& function, Interval<Arguments>... arguments) {
  function.bounds(arguments...);
};

/// A user's function as an operation with result T, with defaults for the rules that it leaves out.
template <class Function, class T>
struct Call {
  static constexpr int cost = 20;  // unknown, so taken to be that of an elementary function

  Function function;

  template <class Result>
  Call<Function, Result> lower() const {
    return {function};
  }

  template <class... Texts>
  static Text text(const Texts&... operands) {
    if constexpr (requires { Function::name; }) {
      return operation_text(Function::name, {operands...});
    } else {
      return operation_text("function", {operands...});
    }
  }

  template <class... Arguments>
  HEED_DETAIL_FUNCTION T value(Arguments... arguments) const {
    return static_cast<T>(function.value(arguments...));
  }

  template <class... Arguments>
  HEED_DETAIL_FUNCTION Interval<T> bounds([[maybe_unused]] Interval<Arguments>... arguments) const {
    if constexpr (Bounded<Function, Arguments...>) {
      // A user's rule need not think of NaN.
      if (!(may_be_nan(arguments) || ...)) {
        const auto found = function.bounds(arguments...);
        return spanning<T>(found.irregular, static_cast<T>(found.lo), static_cast<T>(found.hi));
      }
    }
    return Interval<T>::everything();
  }

  template <int Index, class... Arguments>
  HEED_DETAIL_FUNCTION T derivative([[maybe_unused]] Arguments... arguments) const {
    if constexpr (requires { function.derivative(arguments...)[Index]; }) {
      return static_cast<T>(function.derivative(arguments...)[Index]);
    } else if constexpr (sizeof...(Arguments) == 1 &&
                         requires { static_cast<T>(function.derivative(arguments...)); }) {
      return static_cast<T>(function.derivative(arguments...));
    } else {
      static_assert(never<Function>,
                    "heed: a gradient flows through this Function, which has no rule for it; give "
                    "it a member derivative(x), or "
                    "for several arguments one that returns a Kokkos::Array.");
      return 0;
    }
  }
};

/// Whether a lowered tree calls a function that has no rule for its bounds.
template <class Tree>
inline constexpr bool lacks_bounds = false;
template <class T, class Op, class... Children>
inline constexpr bool lacks_bounds<Node<T, Op, Children...>> =
    (lacks_bounds<typename Children::tree_type> || ...);
template <class T, class Function, class... Children>
inline constexpr bool lacks_bounds<Node<T, Call<Function, T>, Children...>> =
    !Bounded<Function, typename Children::tree_type::type...> ||
    (lacks_bounds<typename Children::tree_type> || ...);

template <class Function, class... Ts>
struct ArgumentOf {
  using type = Common<Accumulator, TypeOf<Ts>...>;
};

template <class Function, class... Ts>
  requires std::integral<typename Function::Argument>
struct ArgumentOf<Function, Ts...> {
  using type = ExpressionType<typename Function::Argument>;
};

template <class T, class>
using Repeated = T;

}  // namespace detail

/// Applies a scalar function of the user's own: a trivially copyable struct with
///
///   value(x...)     the result: a number or a bool. Mark it KOKKOS_FUNCTION.
///   bounds(x...)    optional: an Interval that holds the result, given an Interval of each
///                   argument. A mask needs it to skip tiles.
///   derivative(x...) optional: the derivative, or for several arguments a Kokkos::Array of them.
///                   `backward` needs it if a gradient flows through the function.
///   name            optional: a static string, for to_string and for errors.
///   Argument        optional: an integer type to pass the arguments as. Otherwise they are passed
///                   in the accumulation type.
template <class Function, class... Ts>
  requires detail::Terms<Ts...>
auto call(const Function& function, const Ts&... terms) {
  using Argument = typename detail::ArgumentOf<Function, Ts...>::type;
  using Sample = detail::Lowered<Argument, float>;
  if constexpr (requires {
                  requires detail::Numeric<decltype(function.value(
                      detail::Repeated<Sample, Ts>{}...))>;
                }) {
    static_assert(
        std::is_trivially_copyable_v<Function>,
        "heed: a function must be trivially copyable; read a View with lookup and pass the entry.");
    using Returned =
        detail::ExpressionType<decltype(function.value(detail::Repeated<Sample, Ts>{}...))>;
    using Result =
        std::conditional_t<std::integral<Returned>, Returned, detail::Common<Returned, Argument>>;
    return detail::operation<Result, Argument>(detail::Call<Function, Result>{function}, terms...);
  } else {
    static_assert(detail::never<Function>,
                  "heed: a function needs a const or static member value(...) that takes these "
                  "arguments and returns a number.");
    return detail::refused_expression();
  }
}

}  // namespace heed
