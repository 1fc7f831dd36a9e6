#pragma once

// The range check for look-ups whose index, or whose mask, depends on the score. Only the actual
// scores can show whether those read outside their table, so this pass computes the scores with the
// CPU's kernels, and writes nothing.

#include <string>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/checks/lookup_search.hpp"
#include "heed/detail/cpu/prefill_kernel.hpp"
#include "heed/detail/cpu/row_transforms.hpp"
#include "heed/detail/cpu/score_inspector.hpp"
#include "heed/detail/cpu/workers.hpp"

namespace heed::detail::cpu {

/// Throws OutOfRangeError for the first out-of-range look-up. It does nothing unless the formula's
/// type and its bounds leave one possible.
template <class Space, class Fused>
void check_lookups_by_score([[maybe_unused]] const Space& space,
                            [[maybe_unused]] const Problem& original,
                            [[maybe_unused]] const Fused& fused) {
  if constexpr (range_check_reads<Fused, Input::score>) {
    using Real = typename Fused::Real;
    static const std::string label = "heed::check_lookups";
    const auto in_box = [&](const Box<Real>& box) {
      return out_of_range_in_formula(fused.score, fused.mask, fused.weight, box);
    };
    const auto at_pair = [&](const Point<Real>& at) {
      return out_of_range_in_formula(fused.score, fused.mask, fused.weight, Exactly<Real>{at});
    };
    bool undecided = false;
    for_each_region(original, true, [&](const Region& pairs) {
      undecided = undecided || in_box(pairs.box<Real>()).happens.hi;
    });
    if (!undecided) return;

    ScoreInspector<Real> inspector(in_box, at_pair);
    const Problem problem = inspector.without_output(original);
    const auto coverage = [&](const Region& pairs) { return inspector.coverage(pairs); };
    FormulaFunctions<Real> functions;
    functions.transforms[0] = row_function<Real>(fused.transforms.queries);
    functions.transforms[1] = row_function<Real>(fused.transforms.keys);
    functions.coverage = coverage;
    functions.modify = inspector.function(Lanes::keys);
    WorkspaceLease lease(nullptr);
    if (launch_decode(label, space, problem, functions, lease)) {
      functions.modify = inspector.function(Lanes::queries);
      PrefillKernel<Real> kernel(problem, functions, space.concurrency());
      launch(label, space, kernel);
    }
    if (inspector.first().happens.lo)
      throw OutOfRangeError(out_of_range_text(inspector.first_pair(), inspector.first()));
  }
}

}  // namespace heed::detail::cpu
