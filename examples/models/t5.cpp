// T5's self-attention, in the encoder or the decoder.

#include <heed/kernel.hpp>

using namespace heed;
using namespace heed::placeholders;

constexpr Variant variant(
    [](auto table, int max_distance, bool causal) {
      return BucketedBias(table, causal ? Buckets::one_way : Buckets::two_way, max_distance) |
             Mask(k_pos <= q_pos || !causal) | Softmax();
    },
    Parameter<OperandType**>("table"), Parameter<int>("max_distance"), Parameter<bool>("causal"));
