// As plain.cpp, for several texts packed into one sequence. Each row has the number of its text.

#include <cstdint>
#include <heed/kernel.hpp>

using namespace heed;
using namespace heed::placeholders;

constexpr Variant variant(
    [](auto q_texts, auto k_texts, bool causal) {
      return DocumentMask(q_texts, k_texts) | Mask(k_pos <= q_pos || !causal) | Softmax();
    },
    Parameter<std::int64_t**>("q_texts"), Parameter<std::int64_t**>("k_texts"),
    Parameter<bool>("causal"));
