#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// Matrix cores take the weights of a product in the element type, and float16 holds only 6e-8 to
/// 65504. So where the weights are not those of a plain softmax, each row tracks its largest
/// weight, and scales all of them by the power of two that brings that one near 2^target_exponent.
/// The row's sums carry the scale until `finish`. No row's bits depend on what other rows hold.
template <class Mma>
class WeightScaling {
  using Arch = typename Mma::arch_type;
  using Weights = float[Mma::rows][Mma::keys];
  using Sums = float[Mma::rows][Mma::features];

 public:
  HEED_DETAIL_KERNEL explicit WeightScaling(Arch& arch) : arch_(arch) {
    HEED_DETAIL_UNROLL
    for (float& factor : pending_) factor = 1;
  }

  /// Takes the softmax's factor on a row's earlier weights. The multiplication is left to `apply`,
  /// because Clang would keep two copies of sums that two branches change.
  HEED_DETAIL_KERNEL void rescale(int r, float factor, Sums&) { pending_[r] = factor; }

  /// Scales a tile's weights, and brings the sums to the same scale.
  HEED_DETAIL_KERNEL void apply(Weights& weights, Sums& sums) {
    const auto larger = [](float a, float b) { return std::fmax(a, b); };
    float factors[Mma::rows];
    bool changes = false;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      float of_tile = 0;
      HEED_DETAIL_UNROLL
      for (const float weight : weights[r]) of_tile = larger(of_tile, std::fabs(weight));
      of_tile = Mma::across_row(arch_, of_tile, larger);
      const float before = scale(r);
      largest_[r] *= pending_[r];
      if (of_tile / lag > largest_[r]) largest_[r] = of_tile;
      factors[r] = pending_[r] * scale(r) * reciprocal(before);
      pending_[r] = 1;
      changes = either(changes, factors[r] != 1);
      multiply(weights[r], scale(r));
    }
    if (!Mma::any(arch_, changes)) return;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) multiply(sums[r], factors[r]);
  }

  HEED_DETAIL_KERNEL void finish(Sums& sums) const {
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) multiply(sums[r], reciprocal(scale(r)));
  }

 private:
  /// `largest_` is updated only when a weight exceeds it by this factor, so the scale seldom
  /// changes.
  static constexpr float lag = 8;

  /// The largest weight is scaled to below 2^12. Times `lag`, that is still below float16's 65504.
  static constexpr int target_exponent = 11;

  // The exponent field of a float.
  static constexpr int mantissa_bits = 23;
  static constexpr int bias = 127;

  HEED_DETAIL_KERNEL float scale(int r) const {
    const int exponent =
        static_cast<int>(bit_cast<std::uint32_t>(largest_[r]) >> mantissa_bits & 0xff) - bias;
    return bit_cast<float>(
        static_cast<std::uint32_t>(min(target_exponent - exponent, bias - 1) + bias)
        << mantissa_bits);
  }

  HEED_DETAIL_KERNEL static float reciprocal(float power_of_two) {
    return bit_cast<float>((2U * bias << mantissa_bits) - bit_cast<std::uint32_t>(power_of_two));
  }

  template <int Count>
  HEED_DETAIL_KERNEL static void multiply(float (&row)[Count], float factor) {
    HEED_DETAIL_UNROLL
    for (float& x : row) x *= factor;
  }

  Arch& arch_;
  float largest_[Mma::rows] = {};
  float pending_[Mma::rows];
};

/// Replaces WeightScaling where weights keep the range of float, or are known to fit float16.
template <class Mma>
struct NoWeightScaling {
  using Real = typename Mma::Real;
  using Sums = Real[Mma::rows][Mma::features];

  HEED_DETAIL_KERNEL explicit NoWeightScaling(typename Mma::arch_type&) {}

  HEED_DETAIL_KERNEL static void rescale(int r, Real factor, Sums& sums) {
    HEED_DETAIL_UNROLL
    for (Real& sum : sums[r]) sum *= factor;
  }
  HEED_DETAIL_KERNEL static void apply(Real (&)[Mma::rows][Mma::keys], Sums&) {}
  HEED_DETAIL_KERNEL static void finish(Sums&) {}
};

template <class Mma, bool IsPlainSoftmax>
using WeightScalingFor = std::conditional_t<!IsPlainSoftmax && Mma::on_matrix_cores &&
                                                std::same_as<typename Mma::Element, float16>,
                                            WeightScaling<Mma>, NoWeightScaling<Mma>>;

}  // namespace heed::detail::gpu
