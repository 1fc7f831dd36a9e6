#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>

#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

template <class Real>
struct Turn {
  Real cos;
  Real sin;
};

/// The cosine and sine of an angle of less than 2^50, each within 2^-23 in float. The angle is
/// reduced in double, and the rest is straight-line arithmetic that a compiler vectorises.
template <class Real>
HEED_DETAIL_FUNCTION Turn<Real> turn_by(double angle) {
  HEED_DETAIL_KEEP_ORDER
  if constexpr (std::same_as<Real, double>) {
    return {std::cos(angle), std::sin(angle)};
  } else {
    constexpr double shifter = 0x1.8p52;  // a sum with this has no fraction
    constexpr double quarter = std::numbers::pi / 2;
    const double shifted = angle * (1 / quarter) + shifter;
    const auto quarters = static_cast<std::uint32_t>(bit_cast<std::uint64_t>(shifted));
    const auto r = static_cast<float>(angle - (shifted - shifter) * quarter);
    const float s = r * r;
    const float sine =
        r + r * s * (-1.F / 6 + s * (1.F / 120 + s * (-1.F / 5040 + s * (1.F / 362880))));
    const float cosine = 1 + s * (-1.F / 2 + s * (1.F / 24 + s * (-1.F / 720 + s * (1.F / 40320))));
    // An odd number of quarters swaps the two. With a condition on one bit, GCC would not
    // vectorise.
    const std::uint32_t swap =
        (bit_cast<std::uint32_t>(sine) ^ bit_cast<std::uint32_t>(cosine)) & (0 - (quarters & 1));
    const auto turned = [swap](float x, std::uint32_t by) {
      return bit_cast<float>(bit_cast<std::uint32_t>(x) ^ swap ^ (by & 2) << 30);
    };
    return {turned(cosine, quarters + 1), turned(sine, quarters)};
  }
}

}  // namespace heed::detail
