#pragma once

// What a kernel that is right may round, and by how much.

#include <Kokkos_Macros.hpp>
#include <cstdint>

#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/reference/verify/verification.hpp"

namespace heed::detail {

/// All but `least`, `tiny` and `run` are relative errors.
struct Rounding {
  explicit Rounding(const Verification& verification) {
    const bool wide = verification.element == element_of<double>;
    arithmetic = wide ? epsilon<double> : epsilon<float>;
    least = wide ? least_normal<double> : least_normal<float>;
    tiny = 4 * least;
    // A GPU holds the weights, and the results of steps, in the element type.
    const double held = verification.on_device ? info_of(verification.element).epsilon / 2 : 0;
    transforms = 4 * arithmetic + held;
    weights = 4 * arithmetic + held;
    if (verification.on_device && verification.element == element_of<float16>) {
#if defined(KOKKOS_ARCH_AMD_GFX90A)
      tiny = 0x1p-14;  // its matrix cores flush subnormals
#else
      tiny = 0x1p-24;
#endif
    }
    run = verification.on_device ? 1 : cpu::max_lines<cpu::Lanes::queries>;
  }

  /// Of a sum of this many terms of one sign.
  double of_sum(std::int64_t terms) const {
    return arithmetic / 2 * static_cast<double>(min(terms, run + terms / run));
  }

  double arithmetic;
  double least;       ///< the least normal number of the accumulation type
  double transforms;  ///< of an operand's entry after its stages
  double weights;     ///< of a weight on its way to the product with V
  double tiny;        ///< a weight may be off by this, beside a greatest of 1
  std::int64_t run;   ///< this many keys are summed apart, and then added to the rest
};

}  // namespace heed::detail
