#pragma once

// Proves that far tiles cannot change a bit of the result, before their products are paid for.
//
// As |q·k| <= |q| |k|, the score's own bounds give the most that a pair can weigh beside the peak
// that its row has reached. Pairs may be left out if that is 0. They may also if all that they add
// to each sum is too little to move it, since a tile's terms are summed apart and added once.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/prefill/normaliser.hpp"
#include "cpu/src/prefill/norms.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"

namespace heed::detail::cpu {

template <class Real>
class NegligibleTiles {
 public:
  NegligibleTiles(const Context<Real>& context, Scratch<Real>& scratch,
                  const Operands<Real>& operands, const Task& task,
                  const Normaliser<Real>& normaliser)
      : context_(context),
        task_(task),
        normaliser_(normaliser),
        norms_(context, scratch, operands, task) {}

  explicit operator bool() const { return static_cast<bool>(context_.functions.score_bounds); }

  /// Begins a new task.
  void start() {
    if (*this) norms_.start();
  }

  /// Whether every weight of some blocks with a run of tiles is 0.
  bool all_weights_underflow(Range blocks, Range keys) {
    const Region pairs = task_.region_of(blocks, keys);
    const Interval<Real> of_zero_product = context_.functions.score_bounds(pairs, {});
    const Real first_row_max = normaliser_.state(blocks.begin).row_max[0];  // it settles most runs
    if (has_met_keys(first_row_max) && max_weight(of_zero_product, first_row_max) > 0) return false;
    const Real row_max = min_row_max(blocks, keys);
    return max_weight(of_zero_product, row_max) == 0 &&
           max_weight(score_bounds(blocks, pairs), row_max) == 0;
  }

  /// A guess at whether it is worth asking `is_negligible` of a meeting's blocks.
  bool may_be_negligible(const TileVisit& tile_visit) const {
    const Real least =
        context_.functions.score_bounds(task_.region_of(tile_visit.blocks, tile_visit.keys), {}).lo;
    const Real* const first = normaliser_.state(tile_visit.blocks.begin).row_max;
    const Real* const last = normaliser_.state(tile_visit.blocks.end - 1).row_max;
    const Real row_max = std::max({first[0], first[1], last[0], last[1]});  // some may have no keys
    return max_weight({least, least}, row_max) < negligible_weight;
  }

  /// Whether one tile would leave a block's totals and its `output` as they are.
  bool is_negligible(std::int64_t block, const Region& pairs, const Real* output) {
    const Range blocks{block, block + 1};
    const Real row_max = min_row_max(blocks, pairs.keys);
    if (max_weight(context_.functions.score_bounds(pairs, {}), row_max) >= negligible_weight)
      return false;
    const double weight = max_weight(score_bounds(blocks, pairs), row_max);
    if (weight == 0) return true;
    // A total is at least 1, and other stages may make more of a weight or a value.
    if (weight >= negligible_weight || context_.functions.weight.tree != nullptr ||
        context_.functions.value_row.tree != nullptr)
      return false;
    const double min_safe_sum =
        weight / negligible_weight * normaliser_.weight_scale() * norms_.of_values(pairs.keys);
    // Among subnormals, the terms' own rounding could be what moves a sum.
    return min_safe_sum + least_normal<Real> / negligible_weight <
           context_.ops.min_abs(output, context_.problem.v.extent[3], pairs.queries.size());
  }

 private:
  /// A tile's worth of these is a sixteenth of an ulp of 1. It takes a quarter to move a sum.
  static constexpr double negligible_weight = epsilon<Real> / 16 / max_lines<Lanes::queries>;

  static bool has_met_keys(Real row_max) { return row_max != -largest_finite<Real>; }

  /// Of the rows that may keep any of the keys. One whose peak is NaN stays NaN, whatever is left
  /// out.
  Real min_row_max(Range blocks, Range keys) const {
    Real least = highest<Real>;
    for (std::int64_t block = blocks.begin; !context_.problem.pointwise && block < blocks.end;
         ++block) {
      Region pairs = task_.region_of({block, block + 1}, keys);
      const Range rows = pairs.queries;
      const Real* row_max = normaliser_.state(block).row_max;
      for (std::int64_t row = rows.begin; row < rows.end; ++row, ++row_max) {
        if (has_met_keys(*row_max)) {
          least = min(least, *row_max);
          continue;
        }
        pairs.queries = {row, row + 1};
        if (context_.functions.coverage(pairs) != Coverage::empty) return *row_max;
      }
    }
    return least;
  }

  Interval<Real> score_bounds(Range blocks, const Region& pairs) {
    const Real product = norms_.of_queries(blocks) * norms_.of_keys(pairs.keys);
    const Real max_abs_score =
        product * static_cast<Real>(std::abs(context_.problem.scale)) + least_normal<Real>;
    if (!(max_abs_score < largest_finite<Real>)) return Interval<Real>::everything();
    return context_.functions.score_bounds(pairs, {-max_abs_score, max_abs_score});
  }

  /// In size, and without the headroom. It is 0 only if every weight is.
  double max_weight(Interval<Real> scores, Real row_max) const {
    if (scores.irregular) return highest<double>;
    if (context_.problem.pointwise) return std::max(-scores.lo, scores.hi);
    const Real gap = scores.hi - row_max;
    if (gap < underflow_exponent<Real>) return 0;
    return gap < 0 ? std::exp(double{gap}) : highest<double>;
  }

  const Context<Real>& context_;
  const Task& task_;
  const Normaliser<Real>& normaliser_;
  Norms<Real> norms_;
};

}  // namespace heed::detail::cpu
