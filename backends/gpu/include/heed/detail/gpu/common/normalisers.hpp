#pragma once

#include <cmath>
#include <numbers>

#include "heed/detail/core/softmax_start.hpp"
#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// a - b, with a rounded first. Were the product that made a huge score fused into this, the score
/// could exceed its own peak by enough to overflow the exponential.
template <class Real>
HEED_DETAIL_KERNEL Real unfused_difference(Real a, Real b) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(Real) == 4) {
    return __fsub_rn(a, b);
  } else {
    return __dsub_rn(a, b);
  }
#else
#if defined(__clang__)
#pragma clang fp contract(off)
#endif
  return a - b;
#endif
}

/// The online softmax of a thread's rows. The lanes of a row agree on its peak, but each sums only
/// its own keys until `finish`.
///
/// Where weights are rounded to 16 bits, one is 2^(score * rate - peak * rate), a multiply-add and
/// an instruction. The second product is rounded, which scales a whole row alike. For a huge peak
/// that would overflow, and there the difference comes first.
///
/// If `LazyRescale`, such a row's peak stays put until a weight would pass 16, and so seldom moves.
template <class Mma, bool LazyRescale>
class RowSoftmax {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Scores = Real[Mma::rows][Mma::keys];
  static constexpr bool exact = !Mma::on_matrix_cores;

 public:
  /// Scores come in multiples of `unit`, which is 1 if there is a sink. `start_of(r)` gives a
  /// SoftmaxStart.
  template <class StartOf>
  HEED_DETAIL_KERNEL RowSoftmax(Arch& arch, const StartOf& start_of, Real unit)
      : arch_(arch), unit_(unit) {
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      const SoftmaxStart<Real> start = start_of(r);
      row_max_[r] = start.peak;
      row_sum_[r] = Mma::key(arch.lane(), 0) == 0 ? start.total * weight(r, start.peak) : 0;
    }
  }

  /// Turns a tile's scores into weights, and adds those to the totals. If a peak rises, it calls
  /// `rescale(r, factor)` for what came before. No row's bits depend on what other rows hold.
  template <class Rescale>
  HEED_DETAIL_KERNEL void softmax_step(Scores& s, const Rescale& rescale) {
    Real greatest[Mma::rows];
    bool unusual = false;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      greatest[r] = reduce(s[r], Larger{});
      unusual = either(unusual, either(rises(r, greatest[r]), !exact && is_huge(row_max_[r])));
    }
    Real shifts[Mma::rows];
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) shifts[r] = row_max_[r] * rate();
    if (Mma::any(arch_, unusual)) {
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        rescale(r, raise_max(r, Mma::across_row(arch_, greatest[r], Larger{})));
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
      pin(row_sum_[r]);  // the sums then fill the gaps between the exponentials
    }
  }

  /// Raises the peaks towards scores that will not be weighed. It comes before any that are. It
  /// stops 2^32 short where weights are rounded, as float16 would lose a long tail of small ones.
  HEED_DETAIL_KERNEL void seed_max(const Scores& s) {
    const Real margin = exact ? 0 : 32 / rate();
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

  // As Problem::write_statistics takes them.
  HEED_DETAIL_KERNEL Real row_max(int r) const { return row_max_[r] * unit_; }
  HEED_DETAIL_KERNEL Real sum_relative_to_max(int r) const {
    return exact ? row_sum_[r] : row_sum_[r] / weight(r, row_max_[r]);
  }

 private:
  struct Sum {
    HEED_DETAIL_KERNEL Real operator()(Real a, Real b) const { return a + b; }
  };
  struct Larger {  // it passes over a NaN, which gets to the total
    HEED_DETAIL_KERNEL Real operator()(Real a, Real b) const { return std::fmax(a, b); }
  };

  /// Returns the factor on what the row has so far.
  HEED_DETAIL_KERNEL Real raise_max(int r, Real greatest) {
    const Real before = row_max_[r];
    if (rises(r, greatest)) row_max_[r] = greatest;
    const Real factor = power(base(before) - base(row_max_[r]),
                              unfused_difference(shift(row_max_[r]), shift(before)));
    row_sum_[r] *= factor;
    return factor;
  }

  HEED_DETAIL_KERNEL void subtract_base(int r, Scores& s) const {
    HEED_DETAIL_UNROLL
    for (Real& x : s[r]) x = unfused_difference(x, base(row_max_[r]));
  }

  HEED_DETAIL_KERNEL Real rate() const { return unit_ * std::numbers::log2e_v<Real>; }
  HEED_DETAIL_KERNEL bool is_huge(Real maximum) const {
    return exact || abs(maximum) * rate() > 1024;
  }
  HEED_DETAIL_KERNEL Real base(Real maximum) const { return is_huge(maximum) ? maximum : 0; }
  HEED_DETAIL_KERNEL Real shift(Real maximum) const {
    return is_huge(maximum) ? 0 : maximum * rate();
  }

  HEED_DETAIL_KERNEL bool rises(int r, Real score) const {
    return exact || !LazyRescale ? score > row_max_[r] : (score - row_max_[r]) * rate() > 4;
  }

  HEED_DETAIL_KERNEL Real power(Real above_base, [[maybe_unused]] Real shifted) const {
    if constexpr (exact) {
      return std::exp(above_base);
    } else {
      return Arch::exp2(std::fma(above_base, rate(), -shifted));
    }
  }

  /// In two chains, so that neither waits for its own last result.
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
  Real row_max_[Mma::rows];
  Real row_sum_[Mma::rows];
};

/// In the place of RowSoftmax, where the final scores are the weights.
template <class Mma>
struct Unnormalised {
  using Real = typename Mma::Real;
  using Scores = Real[Mma::rows][Mma::keys];

  template <class StartOf>
  HEED_DETAIL_KERNEL Unnormalised(typename Mma::arch_type&, const StartOf&, Real) {}

  template <class Rescale>
  HEED_DETAIL_KERNEL static void softmax_step(Scores&, const Rescale&) {}
  HEED_DETAIL_KERNEL static void seed_max(const Scores&) {}
  HEED_DETAIL_KERNEL static void finish() {}
  HEED_DETAIL_KERNEL static Real row_sum(int) { return 1; }
};

}  // namespace heed::detail::gpu
