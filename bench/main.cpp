// The workloads of docs/performance.md.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <heed/heed.hpp>
#include <numeric>
#include <string>

#include "measure.hpp"
#include "operands.hpp"
#include "structure.hpp"

namespace bench {
namespace {

using namespace heed;
using namespace heed::placeholders;
using benchmark::State;

std::string in_usual_type(const std::string& workload) {
  return workload + (on_gpu ? "/float16" : "/float");
}

// The number of keys that query row i keeps, counted apart from the masks themselves.
using KeptKeys = std::size_t (*)(const Shape& shape, std::size_t i);

constexpr std::array<std::size_t, 7> document_lengths{700, 90, 1300, 250, 31, 1000, 725};
constexpr std::size_t window = 512;

std::size_t all_keys(const Shape& shape, std::size_t) { return shape.keys; }
std::size_t causal_keys(const Shape&, std::size_t i) { return i + 1; }
std::size_t window_keys(const Shape&, std::size_t i) { return std::min(i + 1, window); }
std::size_t document_keys(const Shape&, std::size_t i) {
  for (const auto* length = document_lengths.begin(); i >= *length; ++length) i -= *length;
  return i + 1;
}

double flops(const Shape& shape, KeptKeys kept) {
  std::size_t pairs = 0;
  for (std::size_t i = 0; i < shape.queries; ++i) pairs += kept(shape, i);
  return 4 * static_cast<double>(pairs * shape.batches * shape.heads * shape.width);
}

template <class T = Usual, class Variant>
void add_workload(const std::string& name, const Shape& shape, const Variant& variant,
                  KeptKeys kept) {
  add(name, [=](State& state) {
    measure_flops(state, attention<T>(shape, variant), flops(shape, kept));
  });
}

/// A CPU computes in float whatever the operands, so there a 16-bit form is held against float.
template <class T, class Variant>
void add_16_bit(const std::string& name, const Shape& shape, const Variant& variant,
                [[maybe_unused]] KeptKeys kept) {
  if constexpr (on_gpu) {
    add_workload<T>(name, shape, variant, kept);
  } else {
    add(name, [=](State& state) {
      measure_against(state, attention<T>(shape, variant), attention<float>(shape, variant));
    });
  }
}

/// A workload, its 16-bit forms, and the shapes around it.
template <class Variant>
void add_family(const std::string& name, const Shape& shape, const Variant& variant,
                KeptKeys kept) {
  add_workload<float>(name + "/float", shape, variant, kept);
  add_16_bit<float16>(name + "/float16", shape, variant, kept);
  add_16_bit<bfloat16>(name + "/bfloat16", shape, variant, kept);
  const auto add_neighbour = [&](const char* change, void (*apply)(Shape&)) {
    Shape neighbour = shape;
    apply(neighbour);
    add_workload(name + "/" + change, neighbour, variant, kept);
  };
  add_neighbour("odd_length", [](Shape& s) { s.queries = s.keys -= 3; });
  add_neighbour("width_80", [](Shape& s) { s.width = 80; });
  add_neighbour("width_96", [](Shape& s) { s.width = 96; });
  add_neighbour("token_major", [](Shape& s) { s.token_major = true; });
}

auto packed_ids() {
  const Kokkos::View<int*, Kokkos::HostSpace> ends("ends", document_lengths.size() + 1);
  std::partial_sum(document_lengths.begin(), document_lengths.end(), &ends(1));
  return Kokkos::create_mirror_view_and_copy(Space::memory_space(), document_ids(ends));
}

void add_attention() {
  const auto slopes = alibi_slopes(8);
  const auto table = randomised(Kokkos::View<float**>("table", 8, 257));
  const auto causal = CausalMask() | Softmax();
  const auto alibi = AlibiBias(slopes) | causal;
  const Shape alibi_shape{batch_unit, 8, 8, 4096, 4096, 64};

  add_family("dense", {batch_unit, 8, 8, 2048, 2048, 64}, Softmax(), all_keys);
  add_family("causal", {batch_unit, 8, 8, 2048, 2048, 128}, causal, causal_keys);
  add_family("alibi", alibi_shape, alibi, causal_keys);
  add_family("relative", {batch_unit, 8, 8, 2048, 2048, 64}, RelativeBias(table, 128) | Softmax(),
             all_keys);
  add_family("short", {16 * batch_unit, 12, 12, 128, 128, 64}, Softmax(), all_keys);
  add_workload("dense/one_head", {batch_unit, 1, 1, 2048, 2048, 64}, Softmax(), all_keys);
  add_workload("causal/one_head", {batch_unit, 1, 1, 2048, 2048, 128}, causal, causal_keys);
  add_workload(in_usual_type("softcap"), {batch_unit, 8, 4, 2048, 2048, 128}, SoftCap(50) | causal,
               causal_keys);
  add_workload(in_usual_type("window"), {batch_unit, 8, 8, 8192, 8192, 64},
               SlidingWindow(window) | causal, window_keys);
  add_workload(in_usual_type("documents"), {batch_unit, 8, 8, 4096, 4096, 64},
               DocumentMask(packed_ids()) | causal, document_keys);

  add("alibi/by_hand", [=](State& state) {
    const auto by_hand =
        Modify(score + lookup(slopes, head) * (k_pos - q_pos)) | Mask(q_pos >= k_pos) | Softmax();
    measure_against(state, attention<Usual>(alibi_shape, by_hand),
                    attention<Usual>(alibi_shape, alibi));
  });

  add(in_usual_type("decode"), [](State& state) {
    const Shape shape{batch_unit, 32, 8, 1, 16384, 128};
    const std::size_t bytes =
        2 * shape.batches * shape.kv_heads * shape.keys * shape.width * sizeof(Usual);
    measure_reads(state, attention<Usual>(shape, Softmax()), static_cast<double>(bytes));
  });
}

void add_relative_position(const std::string& name, std::size_t tokens) {
  add("relative_position/" + name, [=](State& state) {
    const auto scores = randomised(Kokkos::View<float**>("scores", tokens, tokens));
    const auto table = randomised(Kokkos::View<float*>("table", 257));
    const Kokkos::View<float**> out("out", tokens, tokens);
    measure_against(
        state, [&] { run(Scores(scores) | RelativeBias(table, 128), out); },
        [&] { Kokkos::deep_copy(out, scores); });
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("device", bench::on_gpu ? "gpu" : "cpu");
  benchmark::AddCustomContext("execution_space", bench::Space::name());
  benchmark::AddCustomContext("instruction_set", heed::cpu_instruction_set());
  benchmark::AddCustomContext("threads",
                              std::to_string(Kokkos::DefaultHostExecutionSpace().concurrency()));
  bench::add_attention();
  bench::add_structure();
  bench::add_relative_position("float", 4096);
  bench::add_relative_position("odd_length", 4093);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();  // they hold Views
  benchmark::Shutdown();
}
