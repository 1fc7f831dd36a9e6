// What does a bias of one's own cost beside ALiBi, with and without a mask?

#include <heed/benchmark.hpp>

using namespace heed;
using namespace heed::placeholders;

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const auto alibi = [](const Shape& shape) { return AlibiBias(alibi_slopes(shape.heads)); };
  const auto mine = Bias(-0.5 * log(1 + abs(q_pos - k_pos)));

  const auto bias = Slot("bias", Choice("none"), Choice("alibi", alibi), Choice("mine", mine));
  const auto mask = Slot("mask", Choice("none"), Choice("causal", CausalMask()));
  const auto sweep = Sweep("decay", bias, mask, Softmax());
  return run_benchmarks(argc, argv, sweep.types<float, float16>().head_widths<64>());
}
