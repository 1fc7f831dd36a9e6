#pragma once

// What follows from the type of a pipeline.

#include <algorithm>
#include <boost/hana/back.hpp>
#include <boost/hana/front.hpp>
#include <concepts>
#include <type_traits>

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/detail/dsl/stages/operand.hpp"
#include "heed/detail/dsl/stop.hpp"
#include "heed/detail/dsl/support/view.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"

namespace heed::detail {

template <class Piped>
using FirstStage = std::remove_cvref_t<decltype(hana::front(std::declval<const Piped&>().stages))>;
template <class Piped>
using LastStage = std::remove_cvref_t<decltype(hana::back(std::declval<const Piped&>().stages))>;

/// The element type of a pipeline's operands.
template <class Piped>
using ElementIn = ElementOf<typename FirstStage<Piped>::operand_type>;

template <class Space, class... Stages>
inline constexpr bool reaches<Space, Pipeline<Stages...>> =
    (Stages::template within_reach<Space> && ...);

/// The greatest head dim that a pipeline's type allows, or 0 if it does not say.
template <class Piped>
consteval int head_dim_limit() {
  using Source = FirstStage<Piped>;
  constexpr auto fixed = []<class View>(std::type_identity<View>) {
    constexpr bool is_fixed = View::rank_dynamic < View::rank;
    return is_fixed ? static_cast<int>(View::static_extent(View::rank - 1)) : 0;
  };
  const int of_q =
      Source::computes_scores ? fixed(std::type_identity<typename Source::operand_type>{}) : 1;
  int of_v = 1;
  if constexpr (Piped::last == StageKind::output) {
    of_v = fixed(std::type_identity<typename LastStage<Piped>::operand_type>{});
  }
  return of_q == 0 || of_v == 0 ? Source::head_dim_limit : std::max(of_q, of_v);
}

template <class S>
consteval bool reads_query_position() {
  if constexpr (requires { S::tree; }) {
    return reads<decltype(S::tree), Input::q_pos>;
  } else {
    return false;
  }
}

template <class Piped>
inline constexpr bool is_ambiguous = false;
template <class Source, class... Stages>
inline constexpr bool is_ambiguous<Pipeline<Source, Stages...>> =
    Source::query_positions_ambiguous &&
    (Source::reads_query_position || ... || reads_query_position<Stages>());

template <class Piped>
inline constexpr Stop stop_of = Piped::last == StageKind::output       ? Stop::output
                                : Piped::last >= StageKind::normaliser ? Stop::weights
                                                                       : Stop::scores;

/// Whether the normaliser is an expression, and not a softmax.
template <class Piped>
inline constexpr bool is_pointwise = false;
template <class... Stages>
inline constexpr bool is_pointwise<Pipeline<Stages...>> =
    ((Stages::kind == StageKind::normaliser && requires { Stages::tree; }) || ...);

template <class Piped>
consteval Caching caching_in() {
  const Caching of_keys = caching_of<typename FirstStage<Piped>::keys_type, ElementIn<Piped>>();
  if constexpr (Piped::last == StageKind::output) {
    return std::max(of_keys,
                    caching_of<typename LastStage<Piped>::values_type, ElementIn<Piped>>());
  } else {
    return of_keys;
  }
}

}  // namespace heed::detail
