#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/retry.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/simd/dot_product.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// Weighted sums of an operand's rows by a DotProduct: P·V, dS·K, Pᵀ·dO and dSᵀ·Q. The weights are
/// rounded to bfloat16.
///
/// An entry that is subnormal, huge or not finite is packed as 0, and its terms are added
/// afterwards in float, except those of weight 0. So a masked NaN does not spread, and changes no
/// bit.
template <class Real>
class PairedSums {
 public:
  /// The greatest extents of the operand, and of a matrix of weights.
  struct Sizes {
    std::int64_t terms;
    std::int64_t head_dim;
    std::int64_t weight_rows;
    std::int64_t weight_columns;
  };

  /// How a product's sums are scaled.
  struct Scaling {
    Real factor = 1;
    int headroom = 0;  ///< the power of two that the weights carry already
  };

  /// It is not in use if `dot` is null.
  PairedSums(const Context<Real>& context, Scratch<Real>& scratch, const DotProduct<Real>* dot,
             Sizes most, Prefetcher& prefetcher)
      : ops_(context.ops),
        dot_(dot),
        prefetcher_(prefetcher),
        most_(dot != nullptr ? most : Sizes{}),
        operand_pairs_(
            scratch.template take_spread<Pair>(divide_up(most_.terms, 2), most_.head_dim)),
        weight_pairs_(scratch.template take<Pair>(most_.weight_rows, weight_pitch())),
        some_entries_(scratch.take_spread(most_.terms, most_.head_dim)),
        some_weights_(scratch.take(most_.weight_rows, weight_pitch())) {}

  explicit operator bool() const { return dot_ != nullptr; }

  /// Packs the operand, whose rows must last.
  void set_rows(Rows<Real> rows, std::int64_t count) {
    operand_ = {rows, count, most_.head_dim, of_operand, operand_pairs_};
    all_entries_fit_ = pack(operand_, some_entries_, [&](const Pairing<Real>& entries) {
      return ops_.pairing.rows(entries, 0);
    });
  }

  /// As TileOps::accumulate: `weights` and `out` are panels, and `terms` are rows of the operand.
  void add_to_panel(Range terms, Rows<Real> weights, std::int64_t queries, Scaling scaling,
                    const Real* rescale, Real* out) const {
    const Pairing<Real> given = of(weights, terms.size(), queries, scaling);
    const bool all_fit = pack(given, some_weights_, [&](const Pairing<Real>& entries) {
      return ops_.pairing.rows(entries, terms.begin % 2);
    });
    dot_->multiply({operand_pairs_[terms.begin / 2],
                    1,
                    operand_pairs_.pitch,
                    weight_pairs_,
                    divide_up(terms.end, 2) - terms.begin / 2,
                    {out, ops_.pitch},
                    most_.head_dim,
                    queries,
                    scaling.factor,
                    given.lift,
                    true,
                    rescale},
                   prefetcher_);
    add_the_rest(terms, given, all_fit, scaling, [&] {
      alignas(cache_line) Real ones[max_block_rows];
      std::ranges::fill(ones, Real{1});
      ops_.accumulate(some_entries_, terms.size(), most_.head_dim, some_weights_.data, ones,
                      queries, true, out, prefetcher_);
    });
  }

  /// As RowOps::accumulate: each of `count` rows of `weights` adds to a row of `out`. The first of
  /// the `terms` is even.
  void add_to_rows(Range terms, Rows<Real> weights, std::int64_t count, Scaling scaling,
                   Rows<Real> out) const {
    const Pairing<Real> given = of(weights, count, terms.size(), scaling);
    const bool all_fit = pack(given, some_weights_, ops_.pairing.columns);
    dot_->multiply(
        {weight_pairs_.data, weight_pairs_.pitch, 1, operand_pairs_.from(terms.begin / 2),
         divide_up(terms.size(), 2), out, count, most_.head_dim, scaling.factor, given.lift, true},
        prefetcher_);
    add_the_rest(terms, given, all_fit, scaling, [&] {
      std::array<const void*, max_tile_keys> list{};
      for (std::int64_t n = 0; n < terms.size(); ++n)
        list[static_cast<std::size_t>(n)] = some_entries_[n];
      row_ops<Real>().accumulate({.weights = some_weights_,
                                  .rows = count,
                                  .list = {list.data(), terms.size(), element_of<Real>},
                                  .padded_dim = round_up(most_.head_dim, ops_.lanes),
                                  .out = out,
                                  .guarded = true},
                                 {});
    });
  }

 private:
  // The weights are lifted to the usual headroom, so a product that is flushed would not have
  // counted in float either. No sum of a tile overflows.
  static constexpr Magnitudes of_operand{least_normal<float>, 0x1p40F};
  static constexpr Magnitudes of_weights{0, 0x1p80F};

  enum class Part { fit, unfit, all };

  /// A panel's, if the weights are one.
  std::int64_t weight_pitch() const { return round_up(most_.weight_columns, ops_.lanes); }

  Pairing<Real> of(Rows<Real> weights, std::int64_t rows, std::int64_t columns,
                   Scaling scaling) const {
    const auto lift = static_cast<Real>(std::int64_t{1} << (usual_headroom - scaling.headroom));
    return {weights, rows, columns, of_weights, weight_pairs_, lift};
  }

  /// Copies one part of a matrix, with zeros for the rest and to the end of a vector.
  void select(const Pairing<Real>& matrix, Part part, Rows<Real> to, Real factor = 1) const {
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      std::fill_n(to[row], round_up(matrix.columns, ops_.lanes), Real{0});
      for (std::int64_t column = 0; column < matrix.columns; ++column) {
        const Real x = matrix.from[row][column];
        if (part == Part::all || matrix.allowed.contains(x * matrix.lift) == (part == Part::fit))
          to[row][column] = x * factor;
      }
    }
  }

  /// Packs the entries that fit. Returns whether that is all of them.
  template <class Pack>
  bool pack(Pairing<Real> matrix, Rows<Real> spare, const Pack& pack_all) const {
    if (pack_all(matrix)) return true;
    select(matrix, Part::fit, spare);
    matrix.from = spare;
    pack_all(matrix);
    return false;
  }

  /// `add()` multiplies `some_weights_` and `some_entries_`.
  template <class Add>
  void add_the_rest(Range terms, const Pairing<Real>& weights, bool all_weights_fit,
                    Scaling scaling, const Add& add) const {
    const auto add_parts = [&](Part of_the_weights, Part of_the_operand) {
      Pairing<Real> rows = operand_;
      rows.from = rows.from.from(terms.begin);
      rows.rows = terms.size();
      select(weights, of_the_weights, some_weights_);
      select(rows, of_the_operand, some_entries_, scaling.factor);
      add();
    };
    if (!all_entries_fit_) add_parts(Part::fit, Part::unfit);
    if (!all_weights_fit) add_parts(Part::unfit, Part::all);
  }

  const TileOps<Real>& ops_;
  const DotProduct<Real>* dot_;
  Prefetcher& prefetcher_;
  Sizes most_;
  Rows<Pair> operand_pairs_;
  Rows<Pair> weight_pairs_;
  Rows<Real> some_entries_;
  Rows<Real> some_weights_;
  Pairing<Real> operand_{};
  bool all_entries_fit_ = true;
};

}  // namespace heed::detail::cpu
