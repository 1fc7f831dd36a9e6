#pragma once

// One thread's loops for measure.cpp, on the best Highway target.

#include <cstddef>

namespace heed::detail::bench {

/// Returns the number of flops done.
double spin_fmas(std::size_t rounds);

/// `count` is a multiple of 64.
float sum(const float* data, std::size_t count);

}  // namespace heed::detail::bench
