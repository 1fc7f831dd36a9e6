#pragma once

#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"

namespace heed::detail::cpu {

/// The main loop of a pipeline that goes from given scores to scores. It is bound by memory, so
/// keys lie along the lanes, nothing is transposed, and scores are read and written in place where
/// possible.
template <class Real>
class ElementwiseWorker {
 public:
  static constexpr const char* name = "scores to scores";

  ElementwiseWorker(const Context<Real>& context, Scratch<Real>& scratch)
      : context_(context),
        modify_(context.functions.modify, Lanes::keys, context.ops.isa, scratch),
        mask_(context.functions.mask, Lanes::keys, context.ops.isa, scratch),
        scores_(scratch.take_spread(context.plan.block_rows, context.plan.tile_keys)),
        keep_(scratch.take_spread(mask_ ? context.plan.block_rows : 0, context.plan.tile_keys)) {}

  void run(const Region& task, const Region&) {
    std::int64_t unwritten = context_.problem.keys();  // columns from here on are written
    KeptTiles tiles(task.keys, context_.plan.tile_keys);
    const auto coverage = [&](Range keys) {
      return context_.functions.coverage(task.with_keys(keys));
    };
    while (const KeyTile tile = tiles.next(coverage)) {
      fill_output(context_, task, {tile.keys.end, unwritten}, lowest<Real>);
      write_tile(task.with_keys(tile.keys), tile.coverage == Coverage::partial);
      unwritten = tile.keys.begin;
    }
    fill_output(context_, task, {0, unwritten}, lowest<Real>);
  }

 private:
  /// Whether a TileFunction, which works in whole vectors, can use the matrix in place.
  bool is_usable(const Matrix& matrix) const {
    return is_plain<Real>(matrix) && matrix.columns % widest_vector == 0;
  }

  void write_tile(const Region& tile, bool partial) {
    const Problem& problem = context_.problem;
    const TileOps<Real>& ops = context_.ops;
    const Matrix from = query_rows(problem.scores, tile, tile.keys);
    const Matrix to = query_rows(problem.out, tile, tile.keys);
    const bool reads_in_place = modify_ && is_usable(from);
    const bool writes_in_place = modify_ && is_usable(to) && !partial;
    const Rows<Real> in = reads_in_place ? rows_of<Real>(from) : scores_;
    const Rows<Real> out = writes_in_place ? rows_of<Real>(to) : scores_;

    if (!reads_in_place) ops.load(from, scores_);
    if (partial) mask_(tile, tile, in, keep_);
    if (modify_) modify_(tile, tile, in, out);
    if (partial) ops.mask(keep_, from.rows, from.columns, lowest<Real>, scores_);
    if (!writes_in_place) ops.store(scores_, to);
  }

  const Context<Real>& context_;
  PreparedFunction<Real> modify_;
  PreparedFunction<Real> mask_;
  Rows<Real> scores_;
  Rows<Real> keep_;
};

}  // namespace heed::detail::cpu
