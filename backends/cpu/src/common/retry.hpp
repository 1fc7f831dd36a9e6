#pragma once

#include <array>

namespace heed::detail::cpu {

/// Weights carry a factor of 2^32, so that the product of the least with any ordinary value is not
/// subnormal, and slow, and the floating-point mode need not be touched.
inline constexpr int usual_headroom = 32;

/// How one pass over the keys treats their weights.
struct Retry {
  int headroom;
  bool guarded;
  float value_factor;
};

/// Rows that come out not finite are done again: first in case a masked value was NaN or
/// infinite, and then in case the sum of huge values overflowed.
inline constexpr std::array<Retry, 3> retries{
    {{usual_headroom, false, 1}, {usual_headroom, true, 1}, {0, true, 0x1p-32F}}};

}  // namespace heed::detail::cpu
