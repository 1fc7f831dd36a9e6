#pragma once

#include <algorithm>
#include <bitset>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/retry.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/cache_reader.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/results.hpp"
#include "cpu/src/decode/scores.hpp"
#include "cpu/src/decode/wanted_keys.hpp"
#include "cpu/src/simd/row_ops.hpp"
#include "heed/detail/core/softmax_start.hpp"

namespace heed::detail::cpu {

/// One thread's share of the decoded items.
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
        values_(context, scratch, operands_, Side::values),
        wanted_(scratch),
        reweight_(context.functions.weight, Lanes::keys, context.ops.isa, scratch),
        row_(context.functions.value_row, Lanes::keys, context.ops.isa, scratch),
        named_(scratch.take_spread(row_ ? context.plan.block_rows : 0, max_decode_keys)),
        table_row_(scratch.take_spread(row_ ? 1 : 0, values_.padded_dim())),
        carried_(scratch.take_spread(std::min(context.plan.block_rows, max_kv_heads * few_rows),
                                     values_.padded_dim())),
        outputs_(scratch.take_spread(context.plan.block_rows, values_.padded_dim())) {}

  /// `upcoming` is the thread's next task, or empty if that is not known.
  void run(const DecodeTask& task, const Region& upcoming) {
    task_ = task;
    upcoming_ = upcoming;
    scores_.start(task);
    values_.start(task);
    std::bitset<max_decode_rows> written;
    for (const Retry& retry : retries) {
      start(retry);
      attend(retry);
      for (std::int64_t row = 0; row < task.rows(); ++row) {
        if (!written[static_cast<std::size_t>(row)])
          written[static_cast<std::size_t>(row)] = write(row, retry);
      }
      if (std::cmp_equal(written.count(), task.rows())) break;
    }
    results_.finish(task, outputs_.data);
  }

 private:
  SoftmaxState<Real> state() { return {row_max_, row_sum_, rescales_}; }

  void start(const Retry& retry) {
    weight_scale_ = static_cast<Real>(std::int64_t{1} << retry.headroom);
    std::fill(outputs_[0], outputs_[task_.rows()], Real{0});
    for_each_head(task_.pairs, [&](const Region& pairs, std::int64_t row) {
      const SoftmaxStart<Real> first(context_.problem, pairs.heads.begin, task_.split == 0);
      std::fill_n(row_max_ + row, pairs.queries.size(), first.peak);
      std::fill_n(row_sum_ + row, pairs.queries.size(),
                  weight_scale_ * (context_.problem.pointwise ? 1 : first.total));
    });
    if (context_.functions.score_reads_key && task_.splits > 1 && !context_.problem.pointwise)
      seed_row_max();
  }

  /// Under a decaying bias a row's greatest scores are near its own position. With peaks that start
  /// from those, the weights of a far split come out 0, and its V is not read.
  void seed_row_max() {
    const Region& pairs = task_.pairs;
    const std::int64_t past = pairs.query_offset + pairs.queries.end - pairs.key_offset;
    const Region near = pairs.with_keys(
        Range{past - round_up(pairs.queries.size(), widest_vector), past}.within(task_.kept));
    if (near.empty() ||
        !scores_.compute(near, context_.functions.coverage(near) != Coverage::full, {}))
      return;
    for (std::int64_t row = 0; row < task_.rows(); ++row) {
      const Real before = row_max_[row];
      for (std::int64_t key = 0; key < near.keys.size(); ++key)
        row_max_[row] = max(row_max_[row], scores_.rows()[row][key]);
      if (row_sum_[row] != 0) row_sum_[row] *= std::exp(before - row_max_[row]);
    }
  }

  void attend(const Retry& retry) {
    KeptTiles<Heading::forward> tiles(task_.pairs.keys, task_.tile_keys());
    const auto coverage = [&](Range keys) {
      return context_.functions.coverage(task_.pairs.with_keys(keys));
    };
    const Range first_keys =
        Range{upcoming_.keys.begin, upcoming_.keys.begin + task_.tile_keys()}.within(
            upcoming_.keys);
    for (KeyTile next = task_.pairs.empty() ? KeyTile{} : tiles.next(coverage); next;) {
      const KeyTile found = std::exchange(next, tiles.next(coverage));
      const Region tile = task_.pairs.with_keys(found.keys);
      const Region coming =
          next ? task_.pairs.with_keys(next.keys) : upcoming_.with_keys(first_keys);
      if (!scores_.compute(tile, found.coverage == Coverage::partial, coming)) continue;
      const Rows<Real> weights = scores_.rows();
      if (!context_.problem.pointwise)
        ops_.softmax_step(weights, task_.rows(), tile.keys.size(), retry.headroom, state());
      if (reweight_) apply_to_heads(reweight_, tile, weights, weights);
      add_values(tile, retry, coming);
    }
  }

  void add_values(const Region& tile, const Retry& retry, const Region& coming) {
    const Rows<Real> weights = scores_.rows();
    const std::int64_t keys = tile.keys.size();
    const Real factor = retry.value_factor * (context_.problem.pointwise ? weight_scale_ : 1);
    const std::int64_t rows = rows_per_kv_head(tile);
    const Real* rescale = context_.problem.pointwise ? nullptr : rescales_;
    if (row_) add_table_rows(tile, factor, std::exchange(rescale, nullptr));
    wanted_.want_nonzero(tile, weights);
    if (!wanted_.any()) {
      const RowList none{nullptr, 0, element_of<Real>};
      return ops_.accumulate({weights, task_.rows(), none, values_.padded_dim(), outputs_, rescale},
                             {});
    }
    if (retry.value_factor < 1) keep_from_underflow(weights, keys, factor);
    values_.scale(tile, factor, weights);
    values_.read(tile, wanted_, coming, [&](const CachePiece& piece) {
      const std::int64_t row = piece.head * rows;
      ops_.accumulate({.weights = {weights[row] + piece.first, weights.pitch},
                       .rows = rows,
                       .list = piece.list,
                       .padded_dim = values_.padded_dim(),
                       .out = outputs_.from(row),
                       .rescale = rescale != nullptr ? rescale + row : nullptr,
                       .guarded = retry.guarded,
                       .carried = carried_.from(row),
                       .resumes = piece.first > 0,
                       .pauses = piece.first + piece.list.count < keys},
                      piece.prefetcher);
    });
  }

  /// V is read where it lies, so its factor goes on the weights. Those that it would take to 0 are
  /// raised just enough that an infinite or NaN value still counts.
  void keep_from_underflow(Rows<Real> weights, std::int64_t keys, Real factor) const {
    const Real least = std::numeric_limits<Real>::denorm_min() / factor;
    for (std::int64_t row = 0; row < task_.rows(); ++row) {
      for (Real& weight : std::span(weights[row], static_cast<std::size_t>(keys))) {
        if (weight != 0 && std::abs(weight) < least) weight = std::copysign(least, weight);
      }
    }
  }

  /// Rescales the outputs, and adds the rows of Problem::value_table, each once for a run of keys
  /// that name it.
  void add_table_rows(const Region& tile, Real factor, const Real* rescale) {
    const Array& table = context_.problem.value_table;
    const void* const copy = table_row_.data;
    std::fill_n(table_row_.data, values_.padded_dim(), Real{0});
    apply_to_heads(row_, tile, scores_.rows(), named_);
    for (std::int64_t row = 0; row < task_.rows(); ++row) {
      if (rescale != nullptr) ops_.scale_row(outputs_[row], values_.padded_dim(), rescale[row]);
      const std::int64_t head = tile.heads.begin + row / tile.queries.size();
      Real sum = 0;
      for (std::int64_t key = 0; key < tile.keys.size(); ++key) {
        sum += factor * scores_.rows()[row][key];
        if (sum == 0 || (key + 1 < tile.keys.size() && named_[row][key + 1] == named_[row][key]))
          continue;
        const auto named = static_cast<std::int64_t>(named_[row][key]);
        context_.ops.load(matrix_of(table, 0, head, {named, named + 1}, {0, table.extent[3]}),
                          table_row_);
        ops_.accumulate(
            {{&sum, 0}, 1, {&copy, 1, element_of<Real>}, values_.padded_dim(), outputs_.from(row)},
            {});
        sum = 0;
      }
    }
  }

  /// Returns false if the row is worth another attempt. A NaN score stays one.
  bool write(std::int64_t row, const Retry& retry) {
    const Real row_sum = row_sum_[row];
    const bool finite = ops_.scale_row(outputs_[row], values_.padded_dim(),
                                       row_sum == 0 ? 0 : 1 / (row_sum * retry.value_factor));
    results_.write(task_, row, outputs_[row], row_max_[row], row_sum / weight_scale_);
    return finite || is_nan(row_sum);
  }

  alignas(cache_line) Real row_max_[max_decode_rows] = {};
  alignas(cache_line) Real row_sum_[max_decode_rows] = {};
  alignas(cache_line) Real rescales_[max_decode_rows] = {};
  const Context<Real>& context_;
  const RowOps<Real>& ops_ = row_ops<Real>();
  const DecodeResults<Real>& results_;
  Operands<Real> operands_;
  DecodeScores<Real> scores_;
  CacheReader<Real> values_;
  WantedKeys<Real> wanted_;
  PreparedFunction<Real> reweight_;
  PreparedFunction<Real> row_;
  Rows<Real> named_;
  Rows<Real> table_row_;
  Rows<Real> carried_;  ///< the sums of a tile that is read in several pieces
  Rows<Real> outputs_;
  DecodeTask task_;
  Region upcoming_;
  Real weight_scale_ = 1;
};

}  // namespace heed::detail::cpu
