// A whole pipeline with no softmax, and a parameter of each sort. Its `scale` hides the common one.

#include <cstdint>
#include <heed/kernel.hpp>

using namespace heed;
using namespace heed::placeholders;

constexpr Variant variant(
    [](auto q, auto k, auto v, auto gains, auto kept, float scale, std::uint8_t from) {
      return Scores(q, k).scale(0.25) | Bias(scale * lookup(gains, head, k_index)) |
             Mask(lookup(kept, k_index) && k_index >= from) | Sigmoid() | Values(v);
    },
    Parameter<Learned<OperandType**>>("gains"), Parameter<bool*>("kept"),
    Parameter<float>("scale", 1.5), Parameter<std::uint8_t>("from", 0));
