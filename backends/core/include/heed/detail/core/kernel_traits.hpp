#pragma once

#include "heed/detail/dsl/pipeline_traits.hpp"

namespace heed::detail {

/// What a kernel needs to know of a pipeline's type, besides its formula.
template <class T, class OutElement, bool GivenScores, Stop StopsAt, bool Pointwise = false,
          Caching Caches = Caching::plain>
struct KernelTraits {
  using Element = T;
  using Out = OutElement;
  static constexpr bool given_scores = GivenScores;  ///< from Scores(s), and not from Q and K
  static constexpr Stop stop = StopsAt;
  static constexpr bool pointwise = Pointwise;
  static constexpr Caching caching = Caches;
  static constexpr bool elementwise = given_scores && stop == Stop::scores;

  template <class Other, Caching OtherCaching>
  using With = KernelTraits<T, Other, GivenScores, StopsAt, Pointwise, OtherCaching>;
};

template <class Piped, class Out>
using TraitsOf = KernelTraits<ElementIn<Piped>, ElementOf<Out>, !FirstStage<Piped>::computes_scores,
                              stop_of<Piped>, is_pointwise<Piped>, caching_in<Piped>()>;

}  // namespace heed::detail
