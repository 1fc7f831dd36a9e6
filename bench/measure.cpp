#include "measure.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <limits>
#include <string>

#include "loops.hpp"

namespace bench {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;

/// A GPU gets a queue of calls, as in a model, so that it does not wait for each one's launch.
double seconds_of(const Call& call) {
  constexpr int calls = on_gpu ? 20 : 1;
  const Kokkos::Timer timer;
  for (int n = 0; n < calls; ++n) call();
  Kokkos::fence();
  return timer.seconds() / calls;
}

struct Best {
  double call = std::numeric_limits<double>::infinity();
  double other = std::numeric_limits<double>::infinity();
};

/// Google Benchmark's own time is the call's mean. The counters use the best times.
Best alternate(benchmark::State& state, const Call& call, const Call& other) {
  Best best;
  for ([[maybe_unused]] const auto iteration : state) {
    best.other = std::min(best.other, seconds_of(other));
    const double seconds = seconds_of(call);
    state.SetIterationTime(seconds);
    best.call = std::min(best.call, seconds);
  }
  state.counters["best_ms"] = 1e3 * best.call;
  return best;
}

double best_seconds(benchmark::State& state, const Call& call) {
  return alternate(state, call, [] {}).call;
}

void report_rates(benchmark::State& state, const std::string& unit, double rate, double limit) {
  state.counters[unit] = 1e-9 * rate;
  state.counters["peak_" + unit] = 1e-9 * limit;
  state.counters["percent_of_peak"] = 100 * rate / limit;
}

template <class Body>
void on_each_thread(const Body& body) {
  const Kokkos::RangePolicy<Host> threads(Host(), 0, Host().concurrency(), Kokkos::ChunkSize(1));
  Kokkos::parallel_for("bench::limit", threads, body);
}

}  // namespace

void add(const std::string& name, const std::function<void(benchmark::State&)>& body) {
  benchmark::RegisterBenchmark(name.c_str(), body)->UseManualTime()->Unit(benchmark::kMillisecond);
}

void measure_flops(benchmark::State& state, const Call& call, double flops) {
  if (on_gpu) {
    state.counters["TFLOP/s"] = 1e-12 * flops / best_seconds(state, call);
    return;
  }
  constexpr std::size_t rounds = 2'000'000;  // a few milliseconds
  const double peak_flops = spin_fmas(1) * rounds * Host().concurrency();
  const Best best = alternate(state, call, [] { on_each_thread([](auto) { spin_fmas(rounds); }); });
  report_rates(state, "GFLOP/s", flops / best.call, peak_flops / best.other);
}

void measure_reads(benchmark::State& state, const Call& call, double bytes) {
  if (on_gpu) {
    state.counters["GB/s"] = 1e-9 * bytes / best_seconds(state, call);
    return;
  }
  const auto threads = static_cast<std::size_t>(Host().concurrency());
  const std::size_t share = (std::size_t{1} << 27) / threads / 64 * 64;  // floats: 512 MiB in all
  const Kokkos::View<float*, Host> array("array", share * threads);
  Kokkos::deep_copy(array, 1.F);
  const Best best = alternate(state, call, [&] {
    on_each_thread(
        [&](std::size_t thread) { benchmark::DoNotOptimize(sum(&array(thread * share), share)); });
  });
  report_rates(state, "GB/s", bytes / best.call,
               static_cast<double>(array.size() * sizeof(float)) / best.other);
}

void measure_against(benchmark::State& state, const Call& call, const Call& baseline) {
  const Best best = alternate(state, call, baseline);
  state.counters["baseline_ms"] = 1e3 * best.other;
  state.counters["time_ratio"] = best.call / best.other;
}

}  // namespace bench
