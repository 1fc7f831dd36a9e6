#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

#include "cpu/src/backward/plan.hpp"
#include "cpu/src/common/context.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

/// Accumulates the gradients of looked-up tables. Where the entry depends only on the query or on
/// the distance, the terms of joined rows with a tile are first summed in vectors, by query or
/// along diagonals.
template <class Real>
class TableGradients {
 public:
  TableGradients(const Context<Real>& context, std::span<const TableFunction<Real>> functions,
                 Scratch<Real>& scratch)
      : ops_(context.ops),
        sum_count_(round_up(context.plan.tile_keys + joined_rows, widest_vector) + widest_vector),
        terms_(scratch.take(functions.empty() ? 0 : context.plan.tile_keys, context.ops.pitch)) {
    auto* const memory = static_cast<Table*>(
        scratch.take_bytes(std::ssize(functions) * std::int64_t{sizeof(Table)}));
    std::size_t count = 0;
    for (const TableFunction<Real>& function : functions) {
      if (function.read == nullptr) continue;
      const Table table{
          function,
          {function.factor, Lanes::queries, ops_.isa, scratch},
          static_cast<Real*>(scratch.take_bytes(sum_count_ * std::int64_t{sizeof(Real)}))};
      if (memory != nullptr) new (memory + count++) Table(table);
    }
    tables_ = {memory, count};
  }

  bool any(Flow flow) const {
    return std::ranges::any_of(tables_,
                               [flow](const Table& table) { return table.function.flow == flow; });
  }

  /// Adds a panel's terms for the tables of one `flow`. `gradient` is that of the flow's
  /// expression, and `scores` is what `score` stands for in that expression.
  void add(Flow flow, const ScorePanel<Real>& panel, Rows<Real> gradient, Rows<Real> scores) {
    if (tables_.empty()) return;
    const Region& pairs = panel.pairs;
    if (!summed_.queries.contains(pairs.queries.begin)) {
      flush();
      summed_ = joined_with(panel.tile, pairs);
      for (const Table& table : tables_) std::fill_n(table.sums, sum_count_, Real{0});
    }
    for (auto& [function, factor, sums] : tables_) {
      if (function.flow != flow) continue;
      const Rows<Real> terms = factor ? terms_ : gradient;
      if (factor) {
        factor(panel.tile, pairs, scores, terms);
        ops_.chain(gradient.data, pairs.keys.size(), pairs.queries.size(), terms.data);
      }
      if (function.entry == Dependence::pair || function.entry == Dependence::key) {
        for (std::int64_t row = 0; row < pairs.keys.size(); ++row) {
          function.add(function.read,
                       pairs.with_keys({pairs.keys.begin + row, pairs.keys.begin + row + 1}),
                       terms[row], scores[row]);
        }
      } else {
        const std::int64_t skew = function.entry == Dependence::distance ? 1 : 0;
        const std::int64_t first = summed_.keys.size() + pairs.queries.begin -
                                   summed_.queries.begin -
                                   skew * (pairs.keys.begin - summed_.keys.begin);
        ops_.add_rows(terms.data, pairs.keys.size(), pairs.queries.size(), skew, sums + first);
      }
    }
  }

  /// Adds the sums by query or by diagonal to their tables. Each sum is credited to a pair with the
  /// same entry, in the tile's first column or first row. Call it after each tile.
  void flush() {
    const Region tile = std::exchange(summed_, {});
    if (tile.empty()) return;
    for (const auto& [function, factor, sums] : tables_) {
      Real* const corner = sums + tile.keys.size();
      function.add(function.read, tile.with_keys({tile.keys.begin, tile.keys.begin + 1}), corner,
                   nullptr);
      if (function.entry != Dependence::distance || tile.keys.size() == 1) continue;
      Region row = tile.with_keys({tile.keys.begin + 1, tile.keys.end});
      row.queries.end = row.queries.begin + 1;
      std::reverse(sums + 1, corner);
      function.add(function.read, row, sums + 1, nullptr);
    }
  }

 private:
  struct Table {
    const TableFunction<Real>& function;
    PreparedFunction<Real> factor;
    Real* sums;
  };

  const TileOps<Real>& ops_;
  std::int64_t sum_count_;
  Rows<Real> terms_;
  std::span<Table> tables_;
  Region summed_{};  ///< the pairs whose terms are in the sums
};

}  // namespace heed::detail::cpu
