#pragma once

// From a formula to the functions that the CPU's kernels call.

#include "heed/detail/core/gather.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/cpu/distance_memo.hpp"
#include "heed/detail/cpu/evaluate.hpp"
#include "heed/detail/cpu/gather_kernel.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/cpu/row_transforms.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"

namespace heed::detail::cpu {

/// A tree's bounds over a region, as a function for a FunctionRef.
template <class Real, class Tree>
struct BoundsOver {
  auto operator()(const Region& region, Interval<Real> score = Interval<Real>::everything()) const {
    Box<Real> box = region.box<Real>();
    box.score = score;
    return bounds_of(tree, box);
  }

  const Tree& tree;
};

template <Lanes Axis, class Real, class Tree>
TileFunction<Real> tile_function(const Tree& tree) {
  if constexpr (Axis == Lanes::queries && reads_projection<Tree>) {
    return ProjectionEvaluator<Real, Tree>::of(tree);
  } else {
    return Evaluator<Axis, Real, Tree>::of(tree);
  }
}

/// Calls `use` with the FormulaFunctions of `fused`, which are valid only during that call.
template <Lanes Axis, class Space, class Fused, class Use>
void with_functions(DistanceMemos<Axis, Space> memos, const Fused& fused, const Use& use) {
  using Real = typename Fused::Real;
  FormulaFunctions<Real> functions;
  functions.transforms[0] = row_function<Real>(fused.transforms.queries);
  functions.transforms[1] = row_function<Real>(fused.transforms.keys);
  functions.transforms[2] = row_function<Real>(fused.transforms.values);
  functions.mask_reads_scores = reads<typename Fused::mask_type, Input::score>;
  functions.score_reads_key = reads_key<typename Fused::score_type>;
  const auto coverage = [&](const Region& region) { return coverage_of<Real>(fused.mask, region); };
  functions.coverage = coverage;

  [[maybe_unused]] const auto score = memos.attach(fused.score);
  [[maybe_unused]] const auto mask = memos.attach(fused.mask);
  [[maybe_unused]] const auto weight = memos.attach(fused.weight);
  if constexpr (Fused::changes_scores) functions.modify = tile_function<Axis, Real>(score);
  if constexpr (Fused::masks) functions.mask = tile_function<Axis, Real>(mask);
  if constexpr (Fused::changes_weights) functions.weight = tile_function<Axis, Real>(weight);

  [[maybe_unused]] const BoundsOver<Real, typename Fused::value_row_type> value_row_bounds{
      fused.value_row};
  if constexpr (Fused::has_value_term) {
    functions.value_row = tile_function<Axis, Real>(fused.value_row);
    functions.value_row_bounds = value_row_bounds;
  }
  use(functions);
}

/// The same for a formula that gathers.
template <class Space, class Fused, class Use>
void with_gathering(const Space& space, const Problem& problem, const Fused& fused,
                    const Use& use) {
  using Real = typename Fused::Real;
  KeyLists lists{};
  const auto driven = with_driver(fused, lists);
  const auto coverage = [&](const Region& region, Interval<bool> listed) {
    return coverage_given<Real>(driven.mask, region, listed);
  };
  with_functions<Lanes::gathered, Space>({space, problem, nullptr}, driven,
                                         [&](FormulaFunctions<Real>& functions) {
                                           Gathering<Real> gathering{functions, lists, coverage};
                                           use(gathering);
                                         });
}

}  // namespace heed::detail::cpu
