#pragma once

// Where a look-up's index, or the mask over it, depends on the score, only the scores can show
// whether it reads outside its table. This pass computes them with the CPU's kernels, and writes
// nothing.

#include <mutex>
#include <string>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/checks/lookup_search.hpp"
#include "heed/detail/cpu/prefill_kernel.hpp"
#include "heed/detail/cpu/row_transforms.hpp"
#include "heed/detail/cpu/workers.hpp"

namespace heed::detail::cpu {

/// Stands in the place of a kernel's score function, and keeps the first misread that it meets.
template <class Real>
class ScoreInspector {
 public:
  using InBox = FunctionRef<OutOfRange(const Box<Real>&)>;
  using AtPair = FunctionRef<OutOfRange(const Point<Real>&)>;

  ScoreInspector(InBox in_box, AtPair at_pair) : in_box_(in_box), at_pair_(at_pair) {}

  /// The same scores, with an output of no columns.
  static Problem without_output(Problem problem);

  /// Skips the keys that bounds clear.
  Coverage coverage(const Region& pairs) const;

  TileFunction<Real> function(Lanes lanes);

  /// Throws OutOfRangeError if it has met one.
  void report() const;

 private:
  struct Tile;

  void inspect(const Region& tile, Lanes lanes, const SubTile<Real>& sub_tile);
  void record(const Region& pair, const OutOfRange& out_of_range);

  InBox in_box_;
  AtPair at_pair_;
  std::mutex mutex_;
  Region first_pair_;
  OutOfRange first_;
};

extern template class ScoreInspector<float>;
extern template class ScoreInspector<double>;

/// It does nothing unless the formula's type and its bounds leave such a misread possible.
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
    inspector.report();
  }
}

}  // namespace heed::detail::cpu
