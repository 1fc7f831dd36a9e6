#pragma once

// The variants of scripts/gpu-check's workloads. Each becomes a generated kernel.

#include <heed/kernel.hpp>

namespace bench {

using namespace heed;

constexpr Variant dense([] { return Softmax(); });

constexpr Variant causal([] { return CausalMask() | Softmax(); });

constexpr Variant alibi([](auto slopes) { return AlibiBias(slopes) | CausalMask() | Softmax(); },
                        Parameter<float*>("slopes"));

constexpr Variant softcap([](float cap) { return SoftCap(cap) | CausalMask() | Softmax(); },
                          Parameter<float>("cap"));

constexpr Variant window([](int keys) { return SlidingWindow(keys) | CausalMask() | Softmax(); },
                         Parameter<int>("window"));

constexpr Variant documents([](auto ids) { return DocumentMask(ids) | CausalMask() | Softmax(); },
                            Parameter<int*>("ids"));

constexpr Variant selected(
    [](auto indices, int block) { return SelectedKeys(indices, block) | CausalMask() | Softmax(); },
    Parameter<int****>("indices"), Parameter<int>("block"));

constexpr Variant relative(
    [](auto table) { return RelativeBias(table, table.extent(1) / 2) | Softmax(); },
    Parameter<Learned<float**>>("table"));

constexpr Variant dense_bias([](auto table) { return DenseBias(table) | Softmax(); },
                             Parameter<Learned<OperandType***>>("table"));

}  // namespace bench
