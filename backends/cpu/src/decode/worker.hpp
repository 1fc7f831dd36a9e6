#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/retry.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/normaliser.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/results.hpp"
#include "cpu/src/decode/scores.hpp"
#include "cpu/src/decode/value_product.hpp"
#include "heed/detail/core/tile_walk.hpp"

namespace heed::detail::cpu {

/// The decode kernel's main loop, `attend`. Each thread has one worker, which owns its scratch and
/// runs one task at a time.
template <class Real>
class DecodeWorker {
 public:
  static constexpr const char* name = "decode";

  DecodeWorker(const Context<Real>& context, Scratch<Real>& scratch,
               const DecodeResults<Real>& results)
      : context_(context),
        results_(results),
        operands_(context, scratch),
        scores_(context, scratch, operands_),
        normaliser_(context, task_),
        reweight_(context.functions.weight, Lanes::keys, context.ops.isa, scratch),
        value_product_(context, scratch, operands_, task_) {}

  /// `upcoming` is the thread's next task, or empty if that is not known.
  void run(const DecodeTask& task, const Region& upcoming) {
    task_ = task;
    upcoming_ = upcoming;
    scores_.start(task);
    std::bitset<max_decode_rows> written;
    for (const Retry& retry : retries) {
      value_product_.start();
      normaliser_.start(retry.headroom, scores_);
      attend(retry);
      for (std::int64_t row = 0; row < task.rows(); ++row) {
        if (!written[static_cast<std::size_t>(row)])
          written[static_cast<std::size_t>(row)] = write(row, retry);
      }
      if (std::cmp_equal(written.count(), task.rows())) break;
    }
    results_.finish(task, value_product_.output(0));
  }

 private:
  /// The FlashAttention loop over the tiles of one split.
  void attend(const Retry& retry) {
    KeptTiles<KeyOrder::ascending> tiles(task_.pairs.keys, task_.tile_keys());
    const auto coverage = [&](Range keys) { return coverage_of(task_.with_keys(keys)); };
    const Range first_keys =
        Range{upcoming_.keys.begin, upcoming_.keys.begin + task_.tile_keys()}.within(
            upcoming_.keys);
    for (KeyTile next = task_.pairs.empty() ? KeyTile{} : tiles.next(coverage); next;) {
      const KeyTile found = std::exchange(next, tiles.next(coverage));
      const DecodeTask tile = task_.with_keys(found.keys);
      const Region coming =
          next ? task_.pairs.with_keys(next.keys) : upcoming_.with_keys(first_keys);

      // S = mask(modify(Q·Kᵀ))
      if (!scores_.compute(tile, found.coverage == Coverage::partial, coming)) continue;
      // P = e^(S - row max), in place
      const Rows<Real> weights = scores_.rows();
      normaliser_.softmax_step(weights, found.keys.size());
      if (reweight_) {
        apply_to_heads(reweight_, tile, weights, weights);
        fill_past_keys(tile, weights, found.keys.size(), Real{0});
      }
      // O = rescale * O + P·V
      value_product_.accumulate(found.keys, weights, normaliser_.pending_scale(),
                                normaliser_.rescales(), retry, coming);
    }
  }

  /// What the mask's bounds tell of all the items, each on its own keys.
  Coverage coverage_of(const DecodeTask& run) const {
    bool keeps_some = false;
    bool keeps_all = true;
    run.for_each_item([&](const Region& pairs, std::int64_t) {
      if (pairs.keys.empty()) return;
      const Coverage own = context_.functions.coverage(pairs);
      keeps_some = keeps_some || own != Coverage::empty;
      keeps_all = keeps_all && own == Coverage::full;
    });
    if (!keeps_some) return Coverage::empty;
    return keeps_all ? Coverage::full : Coverage::partial;
  }

  /// Normalises and writes a row. Returns false if it should be retried: it is not finite, and the
  /// cause is not a NaN score, which no retry can mend.
  bool write(std::int64_t row, const Retry& retry) {
    const bool finite =
        value_product_.scale_output(row, normaliser_.reciprocal(row, retry.value_factor));
    const Real row_sum = normaliser_.row_sum(row);
    results_.write(task_, row, value_product_.output(row), normaliser_.row_max(row), row_sum);
    return finite || is_nan(row_sum);
  }

  const Context<Real>& context_;
  const DecodeResults<Real>& results_;
  DecodeTask task_;
  Region upcoming_;
  Operands<Real> operands_;
  DecodeScores<Real> scores_;
  DecodeNormaliser<Real> normaliser_;
  PreparedFunction<Real> reweight_;  ///< the stages between the normaliser and Values
  DecodeValueProduct<Real> value_product_;
};

}  // namespace heed::detail::cpu
