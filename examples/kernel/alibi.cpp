// Causal attention with ALiBi in a sliding window, as heed_add_kernel and heed.build take it.

#include <heed/kernel.hpp>
#include <limits>

using namespace heed;

constexpr Variant variant(
    [](auto slopes, int window) {
      return AlibiBias(slopes) | CausalMask() | SlidingWindow(window) | Softmax();
    },
    Parameter<float*>("slopes"), Parameter<int>("window", std::numeric_limits<int>::max()));
