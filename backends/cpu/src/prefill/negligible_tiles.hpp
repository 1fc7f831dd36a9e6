#pragma once

// Negligible-tile skipping: proves that a tile cannot change a bit of the result, before its
// products are computed, or failing that before the second.
//
// As |q·k| <= |q| |k|, the score's bounds give the greatest weight that a pair can have relative to
// its row's running max. A tile can be skipped if that weight underflows to 0. It can also be
// skipped if the sum of its terms is too small to change any accumulator, because a tile's terms
// are summed on their own and then added once.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/normaliser.hpp"
#include "cpu/src/prefill/norms.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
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

  /// Whether every weight of `blocks` with a run of tiles is 0. Norms cost a pass over K, so the
  /// test is first tried as if q·k were 0.
  bool all_weights_underflow(Range blocks, Range keys) {
    const Region pairs = task_.region_of(blocks, keys);
    const Interval<Real> of_zero_product = context_.functions.score_bounds(pairs, zero_product);
    const Real first_row_max = normaliser_.state(blocks.begin).row_max[0];  // settles most runs
    if (has_a_score(first_row_max) && normaliser_.max_weight(of_zero_product, first_row_max) > 0)
      return false;
    const Real row_max = min_row_max(blocks, keys);
    return normaliser_.max_weight(of_zero_product, row_max) == 0 &&
           normaliser_.max_weight(score_bounds(blocks, pairs), row_max) == 0;
  }

  /// A cheap guess at whether `is_negligible` is worth calling for the blocks of this visit.
  bool may_be_negligible(const TileVisit& tile_visit) const {
    const Real least =
        context_.functions
            .score_bounds(task_.region_of(tile_visit.blocks, tile_visit.keys), zero_product)
            .lo;
    const Real* const first = normaliser_.state(tile_visit.blocks.begin).row_max;
    const Real* const last = normaliser_.state(tile_visit.blocks.end - 1).row_max;
    const Real row_max = std::max(
        {first[0], first[1], last[0], last[1]});  // a sample, as some rows may have no keys
    return normaliser_.max_weight({least, least}, row_max) < negligible_weight;
  }

  /// Whether one tile would leave a block's row sums and its `output` panel unchanged.
  bool is_negligible(std::int64_t block, const Region& pairs, const Real* output) {
    const Range blocks{block, block + 1};
    const Real row_max = min_row_max(blocks, pairs.keys);
    if (normaliser_.max_weight(context_.functions.score_bounds(pairs, zero_product), row_max) >=
        negligible_weight)
      return false;
    return cannot_change(normaliser_.max_weight(score_bounds(blocks, pairs), row_max), pairs.keys,
                         output, pairs.queries.size());
  }

  /// The same once a panel's scores are known. They are usually far below their bound, so this
  /// spares nearer tiles their exponentials and P·V.
  bool is_negligible(const ScorePanel<Real>& panel, const Real* output) {
    if (!normaliser_.is_softmax()) return false;
    const std::int64_t queries = panel.pairs.queries.size();
    const Real gap = context_.ops.max_gap(panel.scores.data, panel.pairs.keys.size(), queries,
                                          normaliser_.state(panel.block, panel.lane).row_max,
                                          static_cast<Real>(std::log(negligible_weight)));
    return cannot_change(normaliser_.max_weight({gap, gap}, 0), panel.tile.keys,
                         output + panel.lane, queries);
  }

 private:
  /// Whether a tile of `keys` whose weights are at most `weight` would change no bit.
  bool cannot_change(double weight, Range keys, const Real* output, std::int64_t queries) {
    if (weight == 0) return true;
    // A row sum is at least 1, so such weights cannot change it. The same argument for the output
    // needs a plain P·V: other stages may enlarge a weight or a value.
    if (weight >= negligible_weight || !context_.functions.has_plain_value_product()) return false;
    const double min_safe_sum =
        weight / negligible_weight * normaliser_.weight_scale() * norms_.of_values(keys);
    // The margin is for subnormal terms, whose own rounding could be what changes a sum.
    return min_safe_sum + least_normal<Real> / negligible_weight <
           context_.ops.min_abs(output, context_.problem.v.extent[3], queries);
  }

  /// A whole tile of such weights sums to a sixteenth of an ulp of 1. It takes at least a quarter
  /// of an ulp to change a sum.
  static constexpr double negligible_weight = epsilon<Real> / 16 / max_tile_keys;

  /// Bounds on q·k that leave only what the formula adds to it.
  static constexpr Interval<Real> zero_product{0, 0};

  /// Whether a row max has left its starting value.
  static bool has_a_score(Real row_max) { return row_max != -largest_finite<Real>; }

  /// The least running max among the rows that may keep any of `keys`. A row whose max is NaN is
  /// ignored: it stays NaN, whatever is skipped.
  Real min_row_max(Range blocks, Range keys) const {
    Real least = highest<Real>;
    for (std::int64_t block = blocks.begin; normaliser_.is_softmax() && block < blocks.end;
         ++block) {
      Region pairs = task_.region_of({block, block + 1}, keys);
      const Range rows = pairs.queries;
      const Real* row_max = normaliser_.state(block).row_max;
      for (std::int64_t row = rows.begin; row < rows.end; ++row, ++row_max) {
        if (has_a_score(*row_max)) {
          least = min(least, *row_max);
          continue;
        }
        pairs.queries = {row, row + 1};
        if (context_.functions.coverage(pairs) != Coverage::empty) return *row_max;
      }
    }
    return least;
  }

  /// Bounds on the final scores, from the norms of Q and K by the Cauchy-Schwarz inequality.
  Interval<Real> score_bounds(Range blocks, const Region& pairs) {
    const Real product = norms_.of_queries(blocks) * norms_.of_keys(pairs.keys);
    const Real max_abs_score =
        product * static_cast<Real>(std::abs(context_.problem.scale)) + least_normal<Real>;
    if (!(max_abs_score < largest_finite<Real>)) return Interval<Real>::everything();
    return context_.functions.score_bounds(pairs, {-max_abs_score, max_abs_score});
  }

  const Context<Real>& context_;
  const Task& task_;
  const Normaliser<Real>& normaliser_;
  Norms<Real> norms_;
};

}  // namespace heed::detail::cpu
