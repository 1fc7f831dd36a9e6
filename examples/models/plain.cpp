// GPT-2's attention; and, when not causal, that of T5's decoder on its encoder.

#include <heed/kernel.hpp>

using namespace heed;
using namespace heed::placeholders;

constexpr Variant variant([](bool causal) { return Mask(k_pos <= q_pos || !causal) | Softmax(); },
                          Parameter<bool>("causal"));
