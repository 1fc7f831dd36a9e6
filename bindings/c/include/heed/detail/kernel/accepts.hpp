#pragma once

// Whether a Variant's function has the parameters for a call, whatever its body is.
//
// std::is_invocable needs the type that a lambda returns, and so is false too if its body has a
// mistake. An ambiguous call needs no body. So the function gets a rival, which takes anything and
// is neither better nor worse: the call then fails just if the function's parameters fit.

#include <type_traits>

namespace heed::detail::exported {

/// A worse match for each argument, and a better one for the object, unless there is no argument.
template <bool HasArguments>
struct Rival {
  void operator()(...);
};

template <>
struct Rival<false> {
  void operator()() const;
};

template <class Function, bool HasArguments>
struct WithRival : Function, Rival<HasArguments> {
  using Function::operator();
  using Rival<HasArguments>::operator();
};

template <class Function, class... Arguments>
concept Accepts =
    std::is_class_v<Function> && !std::is_final_v<Function> &&
    !std::is_invocable_v<WithRival<Function, (sizeof...(Arguments) > 0)>&, Arguments...>;

}  // namespace heed::detail::exported
