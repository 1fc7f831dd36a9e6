#pragma once

// The error model of `verify`: where a correct kernel rounds, and by how much.

#include <Kokkos_Macros.hpp>
#include <cmath>
#include <cstdint>

#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/reference/verify/verification.hpp"
#include "heed/instruction_set.hpp"

namespace heed::detail {

/// What a weight can lose to underflow when a GPU holds it in an element type.
inline double underflow_on_gpu(const ElementInfo& element) {
  const double least_normal_number = std::ldexp(1.0, 1 - std::ilogb(element.largest));
#if defined(KOKKOS_ARCH_AMD_GFX90A)
  return least_normal_number;  // its matrix cores flush subnormals
#else
  return least_normal_number * element.epsilon;  // the spacing of the subnormals
#endif
}

/// The members are relative errors, except for `least`, `tiny` and `run`.
struct Rounding {
  /// The ulps allowed for a value that takes a few operations, or one elementary function, which
  /// is within 3 ulps (math.hpp).
  static constexpr double margin = 4;

  explicit Rounding(const Verification& verification) {
    const bool in_double = verification.element == element_of<double>;
    arithmetic = in_double ? epsilon<double> : epsilon<float>;
    least = in_double ? least_normal<double> : least_normal<float>;
    tiny = margin * least;
    // A GPU holds the weights and the transformed operands in the element type.
    const double held = info_of(verification.element).epsilon / 2;
    transforms = margin * arithmetic + (verification.on_device ? held : 0);
    weights = transforms;
    // So does a CPU's dot product of bfloat16, with the weights and a transformed V.
    if (!verification.on_device && verification.element == element_of<bfloat16> &&
        cpu_bfloat16_instruction() != nullptr)
      weights += verification.transforms_v ? 2 * held : held;
    if (verification.on_device) tiny = max(tiny, underflow_on_gpu(info_of(verification.element)));
    run = verification.on_device ? 1 : cpu::max_tile_keys;
  }

  /// The relative error of a sum of this many terms of one sign: half an ulp for each addition on
  /// the longest chain.
  double of_sum(std::int64_t terms) const {
    return arithmetic / 2 * static_cast<double>(min(terms, run + terms / run));
  }

  double arithmetic;  ///< one ulp of the accumulation type
  double least;       ///< the least normal number of the accumulation type
  double transforms;  ///< of an operand's entry after its stages
  double weights;     ///< of a weight on its way to the product with V
  double tiny;        ///< the absolute error of a weight from underflow, where the greatest is 1
  std::int64_t run;   ///< the keys in a partial sum, which is then added to the total
};

}  // namespace heed::detail
