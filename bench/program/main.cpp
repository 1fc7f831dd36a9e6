// heed-bench: a sweep of the built-in stages, and the workloads of docs/performance.md.

#include <heed/benchmark.hpp>

#include "compiled.hpp"
#include "fixed.hpp"
#include "selected.hpp"

using namespace heed;

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const auto alibi = [](const Shape& shape) { return AlibiBias(alibi_slopes(shape.heads)); };
  const auto t5 = [](const Shape& shape) {
    return BucketedBias(bench::randomised(Kokkos::View<float**>("table", 32, shape.heads)));
  };
  const auto selected = [](const Shape& shape) { return bench::selected_keys(shape, 4, 128); };
  const auto rms_norm = [](const Shape& shape) {
    return RmsNorm(bench::randomised(Kokkos::View<float*>("weight", shape.width)), 1e-6);
  };
  // The sigmoid's bias is -log(2048), for the default length.
  const auto sweep =
      Sweep("sweep", Slot("bias", Choice("none"), Choice("alibi", alibi), Choice("t5", t5)),
            Slot("mask", Choice("none"), Choice("causal", CausalMask()),
                 Choice("window", SlidingWindow(512) | CausalMask()), Choice("selected", selected)),
            Slot("normaliser", Choice("softmax", Softmax()), Choice("sigmoid", Sigmoid(-7.6))))
          .types<HEED_BENCH_TYPES>();
  const auto operands = Sweep("operands",
                              Slot("q_and_k", Choice("none"), Choice("rope", Rope(Pairs::halves)),
                                   Choice("rms_norm", rms_norm)),
                              CausalMask() | Softmax())
                            .types<HEED_BENCH_TYPES>();
  const auto compiled = [](const auto& all) {
    if constexpr (bench::on_gpu) {
      return all.template head_widths<HEED_BENCH_WIDTHS>();
    } else {
      return all;
    }
  };

  bench::Rows fixed;
  bench::add_workloads(fixed);
  bench::add_structure(fixed);
  bench::add_generation(fixed);
  bench::add_training(fixed);
  return bench::run_rows(
      argc, argv, {bench::family_of(compiled(sweep)), bench::family_of(compiled(operands))}, fixed);
}
