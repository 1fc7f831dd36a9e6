#include "heed/detail/benchmark/measure.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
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
  double limit = std::numeric_limits<double>::infinity();
  double baseline = std::numeric_limits<double>::infinity();
};

/// Times `call` in turn with the loop that finds the machine's `limit` and with the `baseline`, if
/// there are those, and reports the times. Google Benchmark counts only the time of `call`.
Best alternate(State& state, Call call, Call limit, const std::function<void()>& baseline) {
  Best best;
  double owed = 0;
  for (bool is_even = true; state.KeepRunningBatch(queued_calls); is_even = !is_even) {
    // The call and its baseline each run twice in a row, so that neither always finds cold caches.
    if (baseline && is_even)
      best.baseline = std::min({best.baseline, seconds_of(baseline), seconds_of(baseline)});
    // So that a row of short calls ends, the loop waits until they have had a quarter of its time.
    if (limit && owed <= 0) {
      best.limit = std::min(best.limit, seconds_of(limit));
      owed = best.limit / 4;
    }
    const double seconds = seconds_of(call);
    state.SetIterationTime(seconds * queued_calls);
    best.call = std::min(best.call, seconds);
    owed -= seconds;
  }
  state.counters["best_ms"] = 1e3 * best.call;
  if (baseline) {
    state.counters["baseline_ms"] = 1e3 * best.baseline;
    state.counters["time_ratio"] = best.call / best.baseline;
  }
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

constexpr std::size_t spin_rounds = 2'000'000;  // a few milliseconds

void spin_all_threads(Spin spin) {
  on_each_thread([=](std::size_t) { spin(spin_rounds); });
}

/// The faster of the FMAs and any bfloat16 dot product, which some processors have and run slowly.
Spin fastest_for_bfloat16() {
  const Spin dots = bfloat16_spin();
  if (dots == nullptr) return spin_fmas;
  const auto rate = [](Spin spin) { return spin(1) / seconds_of([=] { spin_all_threads(spin); }); };
  double of_dots = 0;
  double of_fmas = 0;
  for (int turn = 0; turn < 5; ++turn) {
    of_dots = std::max(of_dots, rate(dots));
    of_fmas = std::max(of_fmas, rate(spin_fmas));
  }
  return of_dots > of_fmas ? dots : spin_fmas;
}

/// The loop that sets the peak for operands of a type.
Spin spin_for(Element element) {
  if (element != element_of<bfloat16>) return spin_fmas;
  static const Spin fastest = fastest_for_bfloat16();
  return fastest;
}

/// Reports the rates, and returns the best time.
double time_flops(State& state, Call call, Element element, double flops, double stated_peak,
                  const std::function<void()>& baseline = {}) {
  const Spin spin = !on_gpu && stated_peak == 0 ? spin_for(element) : nullptr;
  const auto limit = [=] { spin_all_threads(spin); };
  const Best best = alternate(state, call, spin != nullptr ? Call(limit) : Call(), baseline);
  // A vector holds half as many doubles.
  const double lanes = element == element_of<double> ? 0.5 : 1;
  const double peak = spin != nullptr
                          ? lanes * spin(1) * spin_rounds * Host().concurrency() / best.limit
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

/// Checks a subject and returns its call, which is empty if there is no subject.
std::function<void()> checked_call(const std::shared_ptr<const Subject>& subject) {
  if (!subject) return {};
  check(*subject);
  return [=] { subject->call(); };
}

}  // namespace

Subject::Subject(const Operands& its_operands) : operands(its_operands) {}
Subject::~Subject() = default;

void throw_if_wrong(const Verdict& verdict) {
  if (!verdict) throw std::runtime_error(verdict.message());
}

double useful_flops(const TileCounts& counts, const Shape& shape) {
  return 4 * static_cast<double>(counts.kept_pairs * shape.width);
}

Timing in_full(const std::shared_ptr<const FullSubject>& subject, const Options& options) {
  check(*subject);
  const TileCounts counts = subject->counts();
  const Unfused unfused = time_unfused(*subject, options.unfused_gib);
  const double flops = useful_flops(counts, subject->operands.shape);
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

Timing as_flops(const std::function<void()>& call, Element element, double flops,
                const Options& options, const std::function<void()>& baseline) {
  return [=, peak = 1e12 * options.peak_tflops](State& state) {
    time_flops(state, call, element, flops, peak, baseline);
  };
}

Timing as_flops(const std::shared_ptr<const Subject>& subject, double flops, const Options& options,
                const std::shared_ptr<const Subject>& baseline) {
  return as_flops(checked_call(subject), subject->operands.q.array().element, flops, options,
                  checked_call(baseline));
}

Timing as_reads(const std::shared_ptr<const Subject>& subject,
                const std::shared_ptr<const Subject>& baseline) {
  const auto call = checked_call(subject);
  const auto other = checked_call(baseline);
  const Array& k = subject->operands.k.array();
  // V is as large as K.
  const double gigabytes = 2e-9 * static_cast<double>(k.size() * k.element_size);
  if (on_gpu) {
    return [=](State& state) {
      report_rates(state, "GB/s", gigabytes / alternate(state, call, {}, other).call, 0);
    };
  }
  const auto threads = static_cast<std::size_t>(Host().concurrency());
  constexpr std::size_t streamed_floats = std::size_t{1} << 27;  // 512 MiB, far beyond the caches
  const std::size_t share = streamed_floats / threads / sum_granule * sum_granule;
  const Kokkos::View<float*, Host> array("array", share * threads);
  Kokkos::deep_copy(array, 1.F);
  return [=](State& state) {
    const auto stream = [&] {
      on_each_thread([&](std::size_t thread) {
        ::benchmark::DoNotOptimize(sum(&array(thread * share), share));
      });
    };
    const Best best = alternate(state, call, stream, other);
    report_rates(state, "GB/s", gigabytes / best.call,
                 1e-9 * static_cast<double>(array.size() * sizeof(float)) / best.limit);
  };
}

Timing against(const std::function<void()>& call, const std::function<void()>& baseline) {
  return [=](State& state) { alternate(state, call, {}, baseline); };
}

Timing against(const std::shared_ptr<const Subject>& subject,
               const std::shared_ptr<const Subject>& baseline) {
  return against(checked_call(subject), checked_call(baseline));
}

}  // namespace heed::detail::bench
