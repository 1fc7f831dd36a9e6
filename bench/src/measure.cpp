#include "heed/detail/benchmark/measure.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>

#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/dsl/error.hpp"
#include "loops.hpp"

namespace heed::detail::bench {
namespace {

using ::benchmark::State;
using Host = Kokkos::DefaultHostExecutionSpace;
using Call = FunctionRef<void()>;

/// A GPU gets a queue of calls, as in a model, so that it does not wait for each one's launch.
constexpr int queued_calls = on_gpu ? 20 : 1;

double seconds_of(Call call) {
  Kokkos::fence();
  const Kokkos::Timer timer;
  for (int n = 0; n < queued_calls; ++n) call();
  Kokkos::fence();
  return timer.seconds() / queued_calls;
}

struct Best {
  double call = std::numeric_limits<double>::infinity();
  double other = std::numeric_limits<double>::infinity();
};

/// Times `call`, and `other` if there is one, alternately. Google Benchmark counts only the time of
/// `call`. So that a row of short calls ends, `other` is skipped until `call` has run for a quarter
/// of `other`'s time.
Best alternate(State& state, Call call, Call other = {}) {
  Best best;
  double owed = 0;
  while (state.KeepRunningBatch(queued_calls)) {
    if (other && owed <= 0) {
      best.other = std::min(best.other, seconds_of(other));
      owed = best.other / 4;
    }
    const double seconds = seconds_of(call);
    state.SetIterationTime(seconds * queued_calls);
    best.call = std::min(best.call, seconds);
    owed -= seconds;
  }
  state.counters["best_ms"] = 1e3 * best.call;
  return best;
}

/// `limit` is the machine's peak rate, or 0 if that is not known.
void report_rates(State& state, const std::string& unit, double rate, double limit) {
  state.counters[unit] = rate;
  if (limit == 0) return;
  state.counters["peak_" + unit] = limit;
  state.counters["percent_of_peak"] = 100 * rate / limit;
}

void on_each_thread(FunctionRef<void(std::size_t)> body) {
  const Kokkos::RangePolicy<Host> threads(Host(), 0, Host().concurrency(), Kokkos::ChunkSize(1));
  Kokkos::parallel_for("heed::limit", threads, body);
}

/// Reports the rates, and returns the best time.
double time_flops(State& state, Call call, Element element, double flops, double stated_peak) {
  constexpr std::size_t rounds = 2'000'000;  // a few milliseconds
  const auto spin = [] { on_each_thread([](std::size_t) { spin_fmas(rounds); }); };
  const bool measures_peak = !on_gpu && stated_peak == 0;
  const Best best = alternate(state, call, measures_peak ? Call(spin) : Call());
  // A vector holds half as many doubles.
  const double lanes = element == element_of<double> ? 0.5 : 1;
  const double peak = measures_peak
                          ? lanes * spin_fmas(1) * rounds * Host().concurrency() / best.other
                          : stated_peak;
  constexpr double unit = on_gpu ? 1e12 : 1e9;
  report_rates(state, on_gpu ? "TFLOP/s" : "GFLOP/s", flops / best.call / unit, peak / unit);
  return best.call;
}

struct Unfused {
  std::optional<double> seconds;
  std::string why_not;
};

/// The best of up to three timings, or of one if that takes a second. An untimed call first touches
/// the pages of the intermediates.
Unfused time_unfused(const FullSubject& subject, double gib_allowed) {
  const double gib = Intermediates::matrix_bytes(subject.operands) / 0x1p30;
  if (gib > gib_allowed) {
    return {{}, "unfused needs --unfused_gib=" + std::to_string(std::llround(std::ceil(gib)))};
  }
  try {
    const Intermediates intermediates(subject.operands);
    const auto call = [&] { subject.call_unfused(intermediates); };
    call();
    double best = seconds_of(call);
    for (int turn = 1; turn < 3 && best * queued_calls < 1; ++turn)
      best = std::min(best, seconds_of(call));
    return {best, {}};
  } catch (const Error& error) {
    return {{}, std::string("not run unfused: ") + error.what()};
  }
}

/// Runs a subject once and verifies its output. That also grows the workspace before any timing.
void check(const Subject& subject) {
  subject.call();
  Kokkos::fence();
  throw_if_wrong(subject.verdict());
}

}  // namespace

Subject::Subject(const Operands& its_operands) : operands(its_operands) {}
Subject::~Subject() = default;

void throw_if_wrong(const Verdict& verdict) {
  if (!verdict) throw std::runtime_error(verdict.message());
}

Timing in_full(const std::shared_ptr<const FullSubject>& subject, const Options& options) {
  check(*subject);
  const TileCounts counts = subject->counts();
  const Unfused unfused = time_unfused(*subject, options.unfused_gib);
  // Two matrix products, at a multiply and an add for each kept pair and feature.
  const double flops = 4 * static_cast<double>(counts.kept_pairs * subject->operands.shape.width);
  return [=, peak = 1e12 * options.peak_tflops](State& state) {
    const double seconds = time_flops(
        state, [&] { subject->call(); }, subject->operands.q.array().element, flops, peak);
    state.counters["percent_skipped"] =
        100 * static_cast<double>(counts.empty) / static_cast<double>(counts.tiles());
    if (unfused.seconds) {
      state.counters["unfused_ms"] = 1e3 * *unfused.seconds;
      state.counters["speed_up"] = *unfused.seconds / seconds;
    } else {
      state.SetLabel(unfused.why_not);
    }
  };
}

Timing as_flops(const std::function<void()>& call, double flops, const Options& options) {
  return [=, peak = 1e12 * options.peak_tflops](State& state) {
    time_flops(state, call, element_of<DefaultElement>, flops, peak);
  };
}

Timing as_flops(const std::shared_ptr<const Subject>& subject, double flops,
                const Options& options) {
  check(*subject);
  return as_flops([=] { subject->call(); }, flops, options);
}

Timing as_reads(const std::shared_ptr<const Subject>& subject) {
  check(*subject);
  const Array& k = subject->operands.k.array();
  // V is as large as K.
  const double gigabytes = 2e-9 * static_cast<double>(k.size() * k.element_size);
  const auto call = [=] { subject->call(); };
  if (on_gpu) {
    return [=](State& state) {
      report_rates(state, "GB/s", gigabytes / alternate(state, call).call, 0);
    };
  }
  const auto threads = static_cast<std::size_t>(Host().concurrency());
  constexpr std::size_t streamed_floats = std::size_t{1} << 27;  // 512 MiB, far beyond the caches
  const std::size_t share = streamed_floats / threads / sum_granule * sum_granule;
  const Kokkos::View<float*, Host> array("array", share * threads);
  Kokkos::deep_copy(array, 1.F);
  return [=](State& state) {
    const Best best = alternate(state, call, [&] {
      on_each_thread([&](std::size_t thread) {
        ::benchmark::DoNotOptimize(sum(&array(thread * share), share));
      });
    });
    report_rates(state, "GB/s", gigabytes / best.call,
                 1e-9 * static_cast<double>(array.size() * sizeof(float)) / best.other);
  };
}

Timing against(const std::function<void()>& call, const std::function<void()>& baseline) {
  return [=](State& state) {
    const Best best = alternate(state, call, baseline);
    state.counters["baseline_ms"] = 1e3 * best.other;
    state.counters["time_ratio"] = best.call / best.other;
  };
}

Timing against(const std::shared_ptr<const Subject>& subject,
               const std::shared_ptr<const Subject>& baseline) {
  check(*subject);
  check(*baseline);
  return against([=] { subject->call(); }, [=] { baseline->call(); });
}

}  // namespace heed::detail::bench
