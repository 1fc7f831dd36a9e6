#pragma once

// Single-threaded loops on the best Highway target, with which measure.cpp finds a CPU's peak flops
// and memory bandwidth.

#include <cstddef>

namespace heed::detail::bench {

/// Runs independent chains of fused multiply-adds, and returns the number of flops done.
double spin_fmas(std::size_t rounds);

/// Four vectors of the most floats, 16: the stride of `sum`'s unrolled loop divides this.
inline constexpr std::size_t sum_granule = 64;

/// `count` is a multiple of `sum_granule`.
float sum(const float* data, std::size_t count);

}  // namespace heed::detail::bench
