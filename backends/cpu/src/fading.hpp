#pragma once

// Proves that far tiles cannot change a bit of the result, before their products are paid for.
//
// As |q·k| <= |q| |k|, the score's own bounds give the most that a pair can weigh beside the peak
// that its row has reached. Pairs may be left out if that is 0. They may also if all that they add
// to each sum is too little to move it, since a tile's terms are summed apart and added once.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/context.hpp"
#include "cpu/src/normaliser.hpp"
#include "cpu/src/norms.hpp"
#include "cpu/src/sweep.hpp"

namespace heed::detail::cpu {

template <class Real>
class Fading {
 public:
  Fading(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands,
         const Task& task, const Normaliser<Real>& normaliser)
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
  bool vanishes(Range blocks, Range keys) {
    const Region pairs = task_.part(blocks, keys);
    const Interval<Real> at_best = context_.functions.score_bounds(pairs, {});
    const Real first_peak = normaliser_.state(blocks.begin).peak[0];  // it settles most runs
    if (has_met_keys(first_peak) && most_weight(at_best, first_peak) > 0) return false;
    const Real peak = least_peak(blocks, keys);
    return most_weight(at_best, peak) == 0 && most_weight(score_bounds(blocks, pairs), peak) == 0;
  }

  /// A guess at whether it is worth asking `is_idle` of a meeting's blocks.
  bool may_be_idle(const Meeting& meeting) const {
    const Real least =
        context_.functions.score_bounds(task_.part(meeting.blocks, meeting.keys), {}).lo;
    const Real* const first = normaliser_.state(meeting.blocks.begin).peak;
    const Real* const last = normaliser_.state(meeting.blocks.end - 1).peak;
    const Real peak = std::max({first[0], first[1], last[0], last[1]});  // some may have no keys
    return most_weight({least, least}, peak) < negligible;
  }

  /// Whether one tile would leave a block's totals and its `output` as they are.
  bool is_idle(std::int64_t block, const Region& pairs, const Real* output) {
    const Range blocks{block, block + 1};
    const Real peak = least_peak(blocks, pairs.keys);
    if (most_weight(context_.functions.score_bounds(pairs, {}), peak) >= negligible) return false;
    const double weight = most_weight(score_bounds(blocks, pairs), peak);
    if (weight == 0) return true;
    // A total is at least 1, and other stages may make more of a weight or a value.
    if (weight >= negligible || context_.functions.weight.tree != nullptr ||
        context_.functions.row.tree != nullptr)
      return false;
    const double least_moved =
        weight / negligible * normaliser_.room() * norms_.of_values(pairs.keys);
    // Among subnormals, the terms' own rounding could be what moves a sum.
    return least_moved + least_normal<Real> / negligible <
           context_.ops.least_magnitude(output, context_.problem.v.extent[3], pairs.queries.size());
  }

 private:
  /// A tile's worth of these is a sixteenth of an ulp of 1. It takes a quarter to move a sum.
  static constexpr double negligible = epsilon<Real> / 16 / max_lines<Lanes::queries>;

  static bool has_met_keys(Real peak) { return peak != -largest_finite<Real>; }

  /// Of the rows that may keep any of the keys. One whose peak is NaN stays NaN, whatever is left
  /// out.
  Real least_peak(Range blocks, Range keys) const {
    Real least = highest<Real>;
    for (std::int64_t block = blocks.begin; !context_.problem.pointwise && block < blocks.end;
         ++block) {
      Region pairs = task_.part({block, block + 1}, keys);
      const Range rows = pairs.queries;
      const Real* peak = normaliser_.state(block).peak;
      for (std::int64_t row = rows.begin; row < rows.end; ++row, ++peak) {
        if (has_met_keys(*peak)) {
          least = min(least, *peak);
          continue;
        }
        pairs.queries = {row, row + 1};
        if (context_.functions.coverage(pairs) != Coverage::empty) return *peak;
      }
    }
    return least;
  }

  Interval<Real> score_bounds(Range blocks, const Region& pairs) {
    const Real product = norms_.of_queries(blocks) * norms_.of_keys(pairs.keys);
    const Real reach =
        product * static_cast<Real>(std::abs(context_.problem.scale)) + least_normal<Real>;
    if (!(reach < largest_finite<Real>)) return Interval<Real>::everything();
    return context_.functions.score_bounds(pairs, {-reach, reach});
  }

  /// In size, and without the headroom. It is 0 only if every weight is.
  double most_weight(Interval<Real> scores, Real peak) const {
    if (scores.irregular) return highest<double>;
    if (context_.problem.pointwise) return std::max(-scores.lo, scores.hi);
    const Real gap = scores.hi - peak;
    if (gap < vanishing_exponent<Real>) return 0;
    return gap < 0 ? std::exp(double{gap}) : highest<double>;
  }

  const Context<Real>& context_;
  const Task& task_;
  const Normaliser<Real>& normaliser_;
  Norms<Real> norms_;
};

}  // namespace heed::detail::cpu
