#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/prepared_function.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/score_tiles.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"

namespace heed::detail::cpu {

/// Accumulates the gradients of looked-up tables. Where the entry depends only on the query or on
/// the distance, a panel's terms are first summed in vectors, by query or along diagonals. No sum
/// spans two panels, so no bit depends on how many blocks a task has.
template <class Real>
class TableGradients {
 public:
  TableGradients(const Context<Real>& context, std::span<const TableFunction<Real>> functions,
                 Scratch<Real>& scratch)
      : ops_(context.ops),
        sum_count_(round_up(context.plan.tile_keys + context.plan.block_rows, widest_vector) +
                   widest_vector),
        sums_(static_cast<Real*>(scratch.take_bytes(sum_count_ * std::int64_t{sizeof(Real)}))),
        terms_(scratch.take(functions.empty() ? 0 : context.plan.tile_keys, context.ops.pitch)) {
    auto* const memory = static_cast<Table*>(
        scratch.take_bytes(std::ssize(functions) * std::int64_t{sizeof(Table)}));
    std::size_t count = 0;
    for (const TableFunction<Real>& function : functions) {
      if (function.read == nullptr) continue;
      const Table table{function, {function.factor, Lanes::queries, ops_.isa, scratch}};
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
    const Region& tile = panel.tile;
    const Region& pairs = panel.pairs;
    for (auto& [function, factor] : tables_) {
      if (function.flow != flow) continue;
      const Rows<Real> terms = factor ? terms_ : gradient;
      if (factor) {
        factor(tile, pairs, scores, terms);
        ops_.chain(gradient.data, pairs.keys.size(), pairs.queries.size(), terms.data);
      }
      if (function.entry == Dependence::pair || function.entry == Dependence::key) {
        for (std::int64_t row = 0; row < pairs.keys.size(); ++row) {
          function.add(function.read,
                       pairs.with_keys({pairs.keys.begin + row, pairs.keys.begin + row + 1}),
                       terms[row], scores[row]);
        }
      } else {
        add_summed(function, pairs, terms);
      }
    }
  }

 private:
  struct Table {
    const TableFunction<Real>& function;
    PreparedFunction<Real> factor;
  };

  /// Sums the terms by query or by diagonal. Each sum is credited to a pair with the same entry, in
  /// the first column or the first row of `pairs`.
  void add_summed(const TableFunction<Real>& function, const Region& pairs,
                  Rows<Real> terms) const {
    const bool by_distance = function.entry == Dependence::distance;
    Real* const corner = sums_ + pairs.keys.size();
    std::fill_n(sums_, sum_count_, Real{0});
    ops_.add_rows(terms.data, pairs.keys.size(), pairs.queries.size(), by_distance ? 1 : 0, corner);
    function.add(function.read, pairs.with_keys({pairs.keys.begin, pairs.keys.begin + 1}), corner,
                 nullptr);
    if (!by_distance || pairs.keys.size() == 1) return;
    Region row = pairs.with_keys({pairs.keys.begin + 1, pairs.keys.end});
    row.queries.end = row.queries.begin + 1;
    std::reverse(sums_ + 1, corner);
    function.add(function.read, row, sums_ + 1, nullptr);
  }

  const TileOps<Real>& ops_;
  std::int64_t sum_count_;
  Real* sums_;
  Rows<Real> terms_;
  std::span<Table> tables_;
};

}  // namespace heed::detail::cpu
