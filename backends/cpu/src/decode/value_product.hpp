#pragma once

#include <algorithm>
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
#include "cpu/src/decode/paired.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/scores.hpp"
#include "cpu/src/decode/wanted_keys.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// The decode kernel's P·V, with whatever the formula adds to the values. It holds the task's
/// unnormalised output, and in `Real` reads no row of V whose weights are all 0.
template <class Real>
class DecodeValueProduct {
 public:
  DecodeValueProduct(const Context<Real>& context, Scratch<Real>& scratch,
                     const Operands<Real>& operands, const DecodeTask& task)
      : context_(context),
        task_(task),
        values_(context, scratch, operands, Side::values),
        wanted_(scratch),
        table_row_(context.functions.value_row, Lanes::keys, context.ops.isa, scratch),
        row_of_pair_(
            scratch.take_spread(table_row_ ? context.plan.block_rows : 0, max_decode_keys)),
        loaded_row_(scratch.take_spread(table_row_ ? 1 : 0, values_.padded_dim())),
        carried_(scratch.take_spread(std::min(context.plan.block_rows, max_kv_heads * few_rows),
                                     values_.padded_dim())),
        outputs_(scratch.take_spread(context.plan.block_rows, values_.padded_dim())),
        paired_(context, scratch, operands) {}

  /// Begins a pass over the task's keys.
  void start() {
    values_.start(task_);
    std::fill(outputs_[0], outputs_[task_.rows()], Real{0});
  }

  Real* output(std::int64_t row) const { return outputs_[row]; }

  /// Multiplies a row of the output. Returns whether the result is all finite.
  bool scale_output(std::int64_t row, Real factor) const {
    return ops_.scale_row(outputs_[row], values_.padded_dim(), factor);
  }

  /// O = rescale * O + weight_factor * P·V, where a null `rescale` means 1. It may overwrite the
  /// weights. `coming` is the tile to prefetch, and may be empty.
  void accumulate(Range tile_keys, Rows<Real> weights, Real weight_factor, const Real* rescale,
                  const Retry& retry, const Region& coming) {
    const Region tile = task_.pairs.with_keys(tile_keys);
    const std::int64_t keys = tile.keys.size();
    const Real factor = retry.value_factor * weight_factor;
    const std::int64_t rows = rows_per_kv_head(tile);
    if (table_row_)
      add_value_term(task_.with_keys(tile_keys), weights, factor, std::exchange(rescale, nullptr));
    wanted_.want_nonzero(tile, weights);
    if (!wanted_.any()) return rescale_outputs(rescale);
    if (paired_.serves(tile)) {
      rescale_outputs(rescale);
      return paired_.add(tile, coming, weights, {factor, weight_factor == 1 ? retry.headroom : 0},
                         outputs_);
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

 private:
  void rescale_outputs(const Real* factors) const {
    for (std::int64_t row = 0; factors != nullptr && row < task_.rows(); ++row) {
      if (factors[row] != 1) scale_output(row, factors[row]);
    }
  }

  /// V is read in place, so the retry's factor goes on the weights. A weight that it would flush to
  /// 0 is raised just enough that an infinite or NaN value still reaches the output.
  void keep_from_underflow(Rows<Real> weights, std::int64_t keys, Real factor) const {
    const Real least = std::numeric_limits<Real>::denorm_min() / factor;
    for (std::int64_t row = 0; row < task_.rows(); ++row) {
      for (Real& weight : std::span(weights[row], static_cast<std::size_t>(keys))) {
        if (weight != 0 && std::abs(weight) < least) weight = std::copysign(least, weight);
      }
    }
  }

  /// Rescales the outputs, and adds the value term: for each pair, its weight times the row of
  /// Problem::value_table that the formula names. Consecutive keys with the same row are summed
  /// first.
  void add_value_term(const DecodeTask& tile, Rows<Real> weights, Real factor,
                      const Real* rescale) {
    const Array& table = context_.problem.value_table;
    const void* const copy = loaded_row_.data;
    std::fill_n(loaded_row_.data, values_.padded_dim(), Real{0});
    const Region& pairs = tile.pairs;
    rescale_outputs(rescale);
    apply_to_heads(table_row_, tile, weights, row_of_pair_);
    for (std::int64_t row = 0; row < task_.rows(); ++row) {
      const std::int64_t head = pairs.heads.begin + row % tile.item_rows() / pairs.queries.size();
      const std::int64_t keys = pairs.keys.within(tile.item_of(row).kept).size();
      Real sum = 0;
      for (std::int64_t key = 0; key < keys; ++key) {
        sum += factor * weights[row][key];
        if (sum == 0 || (key + 1 < keys && row_of_pair_[row][key + 1] == row_of_pair_[row][key]))
          continue;
        const auto table_row = static_cast<std::int64_t>(row_of_pair_[row][key]);
        context_.ops.load(
            matrix_of(table, 0, head, {table_row, table_row + 1}, {0, table.extent[3]}),
            loaded_row_);
        ops_.accumulate(
            {{&sum, 0}, 1, {&copy, 1, element_of<Real>}, values_.padded_dim(), outputs_.from(row)},
            {});
        sum = 0;
      }
    }
  }

  const Context<Real>& context_;
  const RowOps<Real>& ops_ = row_ops<Real>();
  const DecodeTask& task_;
  CacheReader<Real> values_;
  WantedKeys<Real> wanted_;
  PreparedFunction<Real> table_row_;
  Rows<Real> row_of_pair_;
  Rows<Real> loaded_row_;
  Rows<Real> carried_;  ///< the sums of a tile that is read in several pieces
  Rows<Real> outputs_;
  PairedDecodeValues<Real> paired_;
};

}  // namespace heed::detail::cpu
