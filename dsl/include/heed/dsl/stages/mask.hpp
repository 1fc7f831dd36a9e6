#pragma once

#include <concepts>

#include "heed/detail/dsl/stages/formula_stage.hpp"
#include "heed/dsl/ops/logic.hpp"

namespace heed {

/// Keeps the pairs for which `condition` is true. No later stage brings another back.
template <class Formula>
[[nodiscard]] auto Mask(const Formula& condition) {
  if constexpr (detail::Condition<Formula>) {
    return detail::make_stage<detail::StageKind::mask>("Mask", detail::tree_of(condition));
  } else {
    static_assert(
        detail::never<Formula>,
        "heed: Mask takes a condition, such as k_pos <= q_pos or lookup(table, k_pos) != 0.");
    return detail::Refused{};
  }
}

namespace detail {

template <class T>
concept SingleMask = Stage<T> && T::kind == StageKind::mask;

template <class T>
inline constexpr bool is_piped = Pipeable<T> && !Stage<T>;

template <class Op, class... Masks>
auto combine_masks([[maybe_unused]] const Masks&... masks) {
  if constexpr ((SingleMask<Masks> && ...)) {
    return make_stage<StageKind::mask>("Mask", make_node<bool>(Op{}, masks.tree...));
  } else {
    constexpr bool explained = (std::same_as<Masks, Refused> || ...);
    constexpr bool piped = (is_piped<Masks> || ...);
    static_assert(explained || !piped,
                  "heed: | binds tighter than && and ||, which take single masks; parenthesise, as "
                  "in a | (b || c).");
    static_assert(explained || piped,
                  "heed: &&, || and ! combine masks; wrap a condition in Mask(...), and join other "
                  "stages with |.");
    return Refused{};
  }
}

template <class A, class B>
concept MaskOperands =
    (Pipeable<A> && (Pipeable<B> || is_expression<B>)) || (is_expression<A> && Pipeable<B>);

/// One mask that keeps what both keep.
template <class A, class B>
  requires MaskOperands<A, B>
auto operator&&(const A& a, const B& b) {
  return combine_masks<And>(a, b);
}

/// One mask that keeps what either keeps.
template <class A, class B>
  requires MaskOperands<A, B>
auto operator||(const A& a, const B& b) {
  return combine_masks<Or>(a, b);
}

/// The mask that keeps what this one removes.
template <Pipeable A>
auto operator!(const A& mask) {
  return combine_masks<Not>(mask);
}

}  // namespace detail
}  // namespace heed
