// A learned number: a parameter of rank 0.

#include <heed/kernel.hpp>

using namespace heed;
using namespace heed::placeholders;

constexpr Variant variant([](auto gain) { return Modify(score * lookup(gain)) | Softmax(); },
                          Parameter<Learned<OperandType>>("gain"));
