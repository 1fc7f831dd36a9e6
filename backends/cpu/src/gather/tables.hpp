#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

#include "cpu/src/gather/scores.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

/// Accumulates the gradients of looked-up tables over gathered panels, a row at a time.
template <class Real>
class GatheredTables {
 public:
  GatheredTables(const GatherContext<Real>& context, std::span<const TableFunction<Real>> functions,
                 Scratch<Real>& scratch)
      : ops_(context.ops),
        functions_(functions),
        terms_(scratch.take(functions.empty() ? 0 : context.plan.tile_keys, ops_.pitch)) {
    std::size_t bytes = 0;
    for (const TableFunction<Real>& function : functions)
      bytes = std::max(bytes, function.factor.bytes);
    prepared_ = scratch.take_bytes(static_cast<std::int64_t>(bytes));
  }

  /// As TableGradients::add.
  void add(Flow flow, const GatheredPanel<Real>& panel, Rows<Real> gradient, Rows<Real> scores) {
    for (const TableFunction<Real>& function : functions_) {
      if (function.flow != flow || function.read == nullptr) continue;
      const GatheredFunction<Real> factor(function.factor, ops_.isa, prepared_);
      if (factor) {
        factor(panel, scores, terms_);
        ops_.chain(gradient.data, panel.keys(), panel.lanes(), terms_.data);
      }
      for (std::size_t lane = 0; lane < panel.rows.size(); ++lane)
        add_row(function, panel, lane, factor ? terms_ : gradient, scores);
    }
  }

 private:
  void add_row(const TableFunction<Real>& function, const GatheredPanel<Real>& panel,
               std::size_t lane, Rows<Real> terms, Rows<Real> scores) {
    const GatheredTile& tile = panel.tile;
    Region row = static_cast<const Region&>(tile);
    row.heads = {tile.lane_heads[lane], tile.lane_heads[lane] + 1};
    row.queries = {tile.lane_queries[lane], tile.lane_queries[lane] + 1};
    for (std::int64_t key = 0; key < panel.keys(); ++key) {
      row_terms_[key] = terms[key][lane];
      row_scores_[key] = scores[key][lane];
    }
    Numbers keys = tile.line_keys;
    if (function.entry == Dependence::nothing || function.entry == Dependence::query) {
      row_terms_[0] = std::accumulate(row_terms_, row_terms_ + panel.keys(), Real{0});
      keys = keys.first(1);
    }
    for_each_run(keys, [&](std::int64_t n, Range run) {
      function.add(function.read, row.with_keys(run), row_terms_ + n, row_scores_ + n);
    });
  }

  const TileOps<Real>& ops_;
  std::span<const TableFunction<Real>> functions_;
  Rows<Real> terms_;
  void* prepared_;  ///< for each factor in turn
  Real row_terms_[max_lines<Lanes::gathered>] = {};
  Real row_scores_[max_lines<Lanes::gathered>] = {};
};

}  // namespace heed::detail::cpu
