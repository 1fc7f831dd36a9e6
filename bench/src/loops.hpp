#pragma once

// Single-threaded loops on a CPU's widest vectors, with which measure.cpp finds its peak flops and
// memory bandwidth.

#include <cstddef>

namespace heed::detail::bench {

/// Runs independent chains of one instruction, and returns the number of flops done.
using Spin = double (*)(std::size_t rounds);

/// The Spin of fused multiply-adds in float.
double spin_fmas(std::size_t rounds);

/// The Spin of AVX512-BF16's or Arm's bfloat16 dot product, or null if the processor has neither.
Spin bfloat16_spin();

/// Four vectors of the most floats, 16: the stride of `sum`'s unrolled loop divides this.
inline constexpr std::size_t sum_granule = 64;

/// `count` is a multiple of `sum_granule`.
float sum(const float* data, std::size_t count);

}  // namespace heed::detail::bench
