#pragma once

// What turns scores into weights: the online softmax, or nothing.

#include <cmath>
#include <numbers>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/softmax_start.hpp"
#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The online softmax of a thread's rows. The lanes of a row agree on the row max, but each sums
/// only its own keys until `finish`.
///
/// Where weights are rounded to 16 bits, a weight is
/// 2^(score * rate - max * rate): one multiply-add and one exp2. The rounding of the second product
/// scales a whole row alike, and so cancels. For a huge max that error could overflow, so there the
/// max is subtracted first.
///
/// With `LazyRescale`, their row max moves only when a weight would exceed
/// 2^max_lag, so the output is seldom rescaled.
template <class Mma, bool LazyRescale>
class RowSoftmax {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Scores = Real[Mma::rows][Mma::keys];
  /// A weight that is not rounded is always e^(score - row max), with the max subtracted first.
  static constexpr bool exact = !rounds_weights<Mma>;

 public:
  static constexpr bool is_softmax = true;
  static constexpr Real masked_score = lowest<Real>;
  /// A score this far below one of its row's earlier scores has a weight of exactly 0, even under a
  /// lazy row max. exp2 gives 0 below 2^-126, and e^x below half of the least subnormal number.
  static constexpr Real underflow_gap = !exact ? 92 : sizeof(Real) == 4 ? 105 : 746;

  /// Whether scores may come with a factor, `unit`, still to be applied: the softmax then folds it
  /// into its exponent. A sink needs no such factor, so it rules that out. The unit must be
  /// positive, to keep the order of scores. Its range is a cautious one, in which neither
  /// multiplying a score by `rate` nor dividing a margin by it overflows.
  HEED_DETAIL_KERNEL static bool accepts_unit(const Problem& problem, Real unit) {
    constexpr Real largest_unit = 0x1p20;
    return !problem.sinks.is_present() && 1 / largest_unit <= unit && unit <= largest_unit;
  }

  /// A true score is `unit` times the one that is passed in. `start_of(r)` gives the SoftmaxStart
  /// of row r.
  template <class StartOf>
  HEED_DETAIL_KERNEL RowSoftmax(Arch& arch, const StartOf& start_of, Real unit, float max_lag = 0)
      : arch_(arch), unit_(unit), max_lag_(max_lag) {
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      const SoftmaxStart<Real> start = start_of(r);
      row_max_[r] = start.row_max;
      row_sum_[r] = Mma::key(arch.lane(), 0) == 0 ? start.row_sum * weight(r, start.row_max) : 0;
    }
  }

  /// Turns a tile's scores into weights, and adds those to the row sums. If a row max rises, it
  /// calls `rescale(r, factor)` for the output so far. No row's bits depend on what other rows
  /// hold.
  template <class Rescale>
  HEED_DETAIL_KERNEL void softmax_step(Scores& s, const Rescale& rescale) {
    Real tile_max[Mma::rows];
    bool needs_rescale = false;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      tile_max[r] = reduce(s[r], Larger{});
      needs_rescale =
          either(needs_rescale, either(rises(r, tile_max[r]), !exact && is_huge(row_max_[r])));
    }
    Real shifts[Mma::rows];
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) shifts[r] = row_max_[r] * rate();
    if (Mma::any(arch_, needs_rescale)) {
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        rescale(r, raise_max(r, Mma::across_row(arch_, tile_max[r], Larger{})));
        shifts[r] = shift(row_max_[r]);
        if constexpr (!exact) subtract_base(r, s);
      }
    }
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      if constexpr (exact) subtract_base(r, s);
      HEED_DETAIL_UNROLL
      for (Real& x : s[r]) x = power(x, shifts[r]);
      row_sum_[r] += reduce(s[r], Sum{});
      pin(row_sum_[r]);  // so that the additions are scheduled between the exponentials
    }
  }

  /// Seeds the row max from scores that are not added to the row sum. It must come before the first
  /// softmax step.
  HEED_DETAIL_KERNEL void seed_max(const Scores& s) {
    const Real margin = exact ? 0 : seed_margin / rate();
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r)
      raise_max(r, Mma::across_row(arch_, reduce(s[r], Larger{}), Larger{}) - margin);
  }

  HEED_DETAIL_KERNEL Real weight(int r, Real score) const {
    return power(unfused_difference(score, base(row_max_[r])), shift(row_max_[r]));
  }

  HEED_DETAIL_KERNEL void finish() {
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      row_sum_[r] = Mma::across_row(arch_, row_sum_[r], Sum{});
    }
  }

  HEED_DETAIL_KERNEL Real row_sum(int r) const { return row_sum_[r]; }

  // The statistics, in the form that Problem::write_statistics takes.
  HEED_DETAIL_KERNEL Real row_max(int r) const { return row_max_[r] * unit_; }
  HEED_DETAIL_KERNEL Real sum_relative_to_max(int r) const {
    return exact ? row_sum_[r] : row_sum_[r] / weight(r, row_max_[r]);
  }

 private:
  // These two are exponents of two, like `score * rate()`.

  /// How far a seeded max stays below the seed scores. With none, a long tail of small weights
  /// would underflow float16.
  static constexpr int seed_margin = 32;
  /// Up to here, rounding `max * rate()` moves an exponent by less than 2^-13.
  static constexpr int huge_exponent = 1024;

  struct Sum {
    HEED_DETAIL_KERNEL Real operator()(Real a, Real b) const { return a + b; }
  };
  struct Larger {  // ignores a NaN score, which still reaches the row sum
    HEED_DETAIL_KERNEL Real operator()(Real a, Real b) const { return std::fmax(a, b); }
  };

  /// Returns the factor by which the row's earlier weights must be rescaled.
  HEED_DETAIL_KERNEL Real raise_max(int r, Real tile_max) {
    const Real before = row_max_[r];
    if (rises(r, tile_max)) row_max_[r] = tile_max;
    const Real factor = power(base(before) - base(row_max_[r]),
                              unfused_difference(shift(row_max_[r]), shift(before)));
    row_sum_[r] *= factor;
    return factor;
  }

  HEED_DETAIL_KERNEL void subtract_base(int r, Scores& s) const {
    HEED_DETAIL_UNROLL
    for (Real& x : s[r]) x = unfused_difference(x, base(row_max_[r]));
  }

  // A weight is 2^((score - base) * rate - shift). One of base and shift holds the row max, and the
  // other is 0.

  HEED_DETAIL_KERNEL Real rate() const { return unit_ * std::numbers::log2e_v<Real>; }
  HEED_DETAIL_KERNEL bool is_huge(Real maximum) const {
    return exact || abs(maximum) * rate() > huge_exponent;
  }
  HEED_DETAIL_KERNEL Real base(Real maximum) const { return is_huge(maximum) ? maximum : 0; }
  HEED_DETAIL_KERNEL Real shift(Real maximum) const {
    return is_huge(maximum) ? 0 : maximum * rate();
  }

  HEED_DETAIL_KERNEL bool rises(int r, Real score) const {
    return exact || !LazyRescale ? score > row_max_[r] : (score - row_max_[r]) * rate() > max_lag_;
  }

  HEED_DETAIL_KERNEL Real power(Real above_base, [[maybe_unused]] Real shifted) const {
    if constexpr (exact) {
      return std::exp(above_base);
    } else {
      return Arch::exp2(std::fma(above_base, rate(), -shifted));
    }
  }

  /// Reduces in two independent chains, so that an instruction need not wait for the one before.
  template <class Combine>
  HEED_DETAIL_KERNEL static Real reduce(const Real (&row)[Mma::keys], const Combine& combine) {
    if constexpr (Mma::keys == 1) {
      return row[0];
    } else {
      Real chains[2] = {row[0], row[1]};
      HEED_DETAIL_UNROLL
      for (int i = 2; i < Mma::keys; ++i) chains[i % 2] = combine(chains[i % 2], row[i]);
      return combine(chains[0], chains[1]);
    }
  }

  Arch& arch_;
  Real unit_;
  float max_lag_;
  Real row_max_[Mma::rows];
  Real row_sum_[Mma::rows];
};

/// Replaces RowSoftmax under a pointwise normaliser, whose final scores are the weights.
template <class Mma>
struct Unnormalised {
  using Real = typename Mma::Real;
  using Scores = Real[Mma::rows][Mma::keys];

  static constexpr bool is_softmax = false;
  static constexpr Real masked_score = 0;

  HEED_DETAIL_KERNEL static bool accepts_unit(const Problem&, Real) { return false; }

  template <class StartOf>
  HEED_DETAIL_KERNEL Unnormalised(typename Mma::arch_type&, const StartOf&, Real, float = 0) {}

  template <class Rescale>
  HEED_DETAIL_KERNEL static void softmax_step(Scores&, const Rescale&) {}
  HEED_DETAIL_KERNEL static void seed_max(const Scores&) {}
  HEED_DETAIL_KERNEL static void finish() {}
  HEED_DETAIL_KERNEL static Real row_sum(int) { return 1; }
};

/// The row max is lazy only if no weight stage follows the softmax.
template <class Mma, class Fused, class Traits>
using NormaliserFor = std::conditional_t<Traits::pointwise, Unnormalised<Mma>,
                                         RowSoftmax<Mma, !Fused::changes_weights>>;

}  // namespace heed::detail::gpu
