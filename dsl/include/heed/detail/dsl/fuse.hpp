#pragma once

// Folds a pipeline's stages into one score, one mask and one weight.

#include <boost/hana/fold_left.hpp>
#include <concepts>

#include "heed/detail/dsl/ops/key_list.hpp"
#include "heed/detail/dsl/pipeline.hpp"
#include "heed/detail/dsl/stages/operand.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/dsl/tree/lower.hpp"
#include "heed/dsl/ops/logic.hpp"

namespace heed::detail {

/// The mask of a pipeline that has none. It is an operation so that every interpreter takes it.
struct KeepAll {
  HEED_DETAIL_FUNCTION static bool value() { return true; }
  HEED_DETAIL_FUNCTION static Interval<bool> bounds() { return {true, true}; }
};

/// What a back end evaluates: lowered trees, and the transforms of the operands. Templates call its
/// type `Fused`.
template <class Score, class Mask = Node<bool, KeepAll>,
          class Weight = ScoreVariable<typename Score::type>, class Row = Absent,
          class Transforms = OperandTransforms<>>
struct Formula {
  using Real = typename Score::type;
  using score_type = Score;
  using mask_type = Mask;
  using weight_type = Weight;
  using value_row_type = Row;
  static constexpr bool changes_scores = !std::same_as<Score, ScoreVariable<Real>>;
  static constexpr bool masks = !std::same_as<Mask, Node<bool, KeepAll>>;
  static constexpr bool changes_weights = !std::same_as<Weight, ScoreVariable<Real>>;
  static constexpr bool has_value_term = !std::same_as<Row, Absent>;
  static constexpr bool has_expressions =
      changes_scores || masks || changes_weights || has_value_term;

  template <class Other>
  Formula<Other, Mask, Weight, Row, Transforms> with_score(const Other& other) const {
    return {other, mask, weight, value_row, transforms};
  }
  template <class Other>
  Formula<Score, Other, Weight, Row, Transforms> with_mask(const Other& other) const {
    return {score, other, weight, value_row, transforms};
  }
  template <class Other>
  Formula<Score, Mask, Other, Row, Transforms> with_weight(const Other& other) const {
    return {score, mask, other, value_row, transforms};
  }
  template <class Other>
  Formula<Score, Mask, Weight, Other, Transforms> with_value_row(const Other& other) const {
    return {score, mask, weight, other, transforms};
  }
  template <class Q, class K, class V>
  Formula<Score, Mask, Weight, Row, OperandTransforms<Q, K, V>> with_transforms(const Q& q,
                                                                                const K& k,
                                                                                const V& v) const {
    return {score, mask, weight, value_row, {q, k, v}};
  }

  /// The final score, with any pointwise normaliser applied. Its `score` is what Scores gives.
  Score score;
  /// Whether a pair is kept. Its `score` is also what Scores gives.
  Mask mask;
  /// The final weight. Its `score` is the normaliser's weight, to which it is proportional.
  Weight weight;
  /// Absent, or the row of its table that a value term adds to a pair's value.
  Row value_row;
  Transforms transforms;
};

template <class Real>
using PlainFormula = Formula<ScoreVariable<Real>>;

/// One turn of the fold: the formula so far, with one more stage.
struct FuseStage {
  template <class Fused, class Next>
  auto operator()(const Fused& fused, [[maybe_unused]] const Next& stage) const {
    using Real = typename Fused::Real;
    if constexpr (Next::kind == StageKind::source) {
      return fused.with_transforms(transforms_of<Real>(stage.queries()),
                                   transforms_of<Real>(stage.keys()), NoTransform{});
    } else if constexpr (Next::kind == StageKind::output) {
      return fused.with_transforms(fused.transforms.queries, fused.transforms.keys,
                                   transforms_of<Real>(stage.v));
    } else if constexpr (!requires { stage.tree; }) {
      return fused;
    } else if constexpr (Next::kind == StageKind::value_term) {
      return fused.with_value_row(lower<Real>(stage.tree));
    } else if constexpr (Next::kind == StageKind::weight) {
      return fused.with_weight(after(fused.weight, lower<Real>(stage.tree)));
    } else if constexpr (Next::kind != StageKind::mask) {
      return fused.with_score(after(fused.score, lower<Real>(stage.tree)));
    } else if constexpr (Fused::masks) {
      const auto mask = after(fused.score, lower<Real>(stage.tree));
      return fused.with_mask(make_node<bool>(And{}, fused.mask, mask));
    } else {
      return fused.with_mask(after(fused.score, lower<Real>(stage.tree)));
    }
  }
};

/// The formula points into the pipeline, which must outlive it.
template <class Real, class Turn = FuseStage, class... Stages>
auto fuse(const Pipeline<Stages...>& pipeline) {
  auto fused = hana::fold_left(pipeline.stages, PlainFormula<Real>{}, Turn{});
  if constexpr (reads_list<decltype(fused.mask)>) {
    const std::int64_t heads = array_of(hana::at_c<0>(pipeline.stages).queries()).extent[1];
    for_each_listed(fused.mask, [heads](Listed& lists) {
      lists.heads_per_list = static_cast<std::int32_t>(
          max<std::int64_t>(heads / max<std::int64_t>(lists.indices.extent[1], 1), 1));
    });
  }
  return fused;
}

}  // namespace heed::detail
