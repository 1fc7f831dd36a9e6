#pragma once

// Whether a Variant's function would take a number in a type that cannot hold it.

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

namespace heed::detail::exported {

/// Whether passing a Number between the arguments `Before` and `After` narrows it. The test is list
/// initialisation, which forbids narrowing. A braced argument also fails for an `auto` parameter,
/// so that case is first told apart with empty braces.
template <class Function, class Number, class... Before, class... After>
consteval bool narrows_between(std::tuple<Before...>*, std::tuple<After...>*) {
  constexpr bool is_typed = requires(const Function& function) {
    function(std::declval<Before>()..., {}, std::declval<After>()...);
  };
  constexpr bool holds = requires(const Function& function, Number number) {
    function(std::declval<Before>()..., {number}, std::declval<After>()...);
  };
  // Braces also forbid an int where a double is taken, which loses nothing.
  constexpr bool takes_double = requires(const Function& function, double number) {
    function(std::declval<Before>()..., {number}, std::declval<After>()...);
  };
  return is_typed && !holds && !(takes_double && sizeof(Number) < sizeof(double));
}

template <class Function, class... Before>
consteval bool narrows_any(std::tuple<Before...>*, std::tuple<>*) {
  return false;
}

/// Whether the function narrows any argument of the second tuple, which follows the first.
template <class Function, class... Before, class Next, class... After>
consteval bool narrows_any([[maybe_unused]] std::tuple<Before...>* before,
                           std::tuple<Next, After...>*) {
  constexpr std::tuple<After...>* after = nullptr;
  if constexpr (std::is_arithmetic_v<Next>) {
    if (narrows_between<Function, Next>(before, after)) return true;
  }
  return narrows_any<Function>(static_cast<std::tuple<Before..., Next>*>(nullptr), after);
}

template <class Function, class... Arguments>
inline constexpr bool narrows = narrows_any<Function>(
    static_cast<std::tuple<>*>(nullptr), static_cast<std::tuple<Arguments...>*>(nullptr));

}  // namespace heed::detail::exported
