#pragma once

#include <array>

namespace heed::detail::cpu {

/// Weights are scaled by 2^headroom, so that the product of the smallest weight with any ordinary
/// value is not subnormal, which would be slow. The floating-point mode then need not be touched.
inline constexpr int usual_headroom = 32;

/// The settings of one pass over a task's keys. Rows whose output is not finite are redone with the
/// next settings.
struct Retry {
  int headroom;
  bool guarded;        ///< whether P·V leaves out terms of weight 0
  float value_factor;  ///< multiplies V, and is divided out at the end
};

/// The first pass, which is the only one unless a row is not finite.
inline constexpr Retry no_retry{usual_headroom, false, 1};
/// In case a masked value was NaN or infinite, and so spoiled the sum despite its weight of 0.
inline constexpr Retry retry_guarded{usual_headroom, true, 1};
/// In case a sum of huge values overflowed. With weights of at most 1 and this factor, the sum of
/// 2^32 finite values is finite.
inline constexpr Retry retry_scaled_down{0, true, 0x1p-32F};

inline constexpr std::array<Retry, 3> retries{no_retry, retry_guarded, retry_scaled_down};

}  // namespace heed::detail::cpu
