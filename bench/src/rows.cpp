#include "heed/detail/benchmark/rows.hpp"

#include <benchmark/benchmark.h>
#include <regex.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <iterator>
#include <memory>
#include <set>

#include "family.hpp"
#include "heed/dsl/error.hpp"
#include "heed/instruction_set.hpp"
#include "progress.hpp"

namespace heed::detail::bench {
namespace {

/// Google Benchmark enters a row several times, so the last one that was prepared is kept.
class Runner {
 public:
  Runner(const Options& options, std::size_t rows) : options_(options), progress_(rows) {}

  void run(const Row& row, ::benchmark::State& state) {
    if (begun_.insert(&row).second) progress_.begin_row(row.name);
    progress_.show();
    try {
      if (prepared_ != &row) {
        prepared_ = nullptr;
        timing_ = {};  // two rows' operands need not fit together
        timing_ = row.prepare(options_);
        prepared_ = &row;
      }
      timing_(state);
    } catch (const std::exception& error) {
      failed_.insert(&row);
      state.SkipWithError(error.what());
    }
    progress_.wipe();
  }

  std::size_t failures() const { return failed_.size(); }

 private:
  const Options& options_;
  Progress progress_;
  std::set<const Row*> begun_;
  std::set<const Row*> failed_;
  const Row* prepared_ = nullptr;
  Timing timing_;
};

/// The number of rows that --benchmark_filter lets through, which Google Benchmark tells only
/// afterwards.
std::size_t count_chosen(const std::vector<Row>& rows) {
  const std::string filter = ::benchmark::GetBenchmarkFilter();
  if (filter.empty() || filter == "all") return rows.size();
  const bool negated = filter.starts_with('-');
  regex_t pattern;  // <regex> would take longer to compile than all the rest
  if (regcomp(&pattern, filter.c_str() + (negated ? 1 : 0), REG_EXTENDED | REG_NOSUB) != 0)
    return 0;  // Google Benchmark says what is wrong with it
  const auto count = std::ranges::count_if(rows, [&](const Row& row) {
    return (regexec(&pattern, (row.name + "/manual_time").c_str(), 0, nullptr, 0) == 0) != negated;
  });
  regfree(&pattern);
  return static_cast<std::size_t>(count);
}

void describe_machine() {
  using ::benchmark::AddCustomContext;
  AddCustomContext("device", on_gpu ? "gpu" : "cpu");
  AddCustomContext("execution_space", Space::name());
  AddCustomContext("instruction_set", cpu_instruction_set());
  AddCustomContext("threads", std::to_string(Kokkos::DefaultHostExecutionSpace().concurrency()));
}

std::vector<Row> all_rows(const std::vector<Family>& families, const std::vector<Row>& fixed,
                          const Options& options) {
  std::vector<Row> rows;
  for (const Family& family : families) {
    if (std::ranges::count(families, family.name, &Family::name) > 1)
      fail("run_benchmarks", {"two sweeps are named '", family.name, "'"});
    std::ranges::move(rows_of(family, options), std::back_inserter(rows));
  }
  if (!options.chooses_operands) rows.insert(rows.end(), fixed.begin(), fixed.end());
  return rows;
}

int run_registered(const std::vector<Row>& rows, const Options& options) {
  [[maybe_unused]] static const bool described = (describe_machine(), true);
  Runner runner(options, count_chosen(rows));
  for (const Row& row : rows) {
    ::benchmark::RegisterBenchmark(row.name.c_str(),
                                   [&](::benchmark::State& state) { runner.run(row, state); })
        ->UseManualTime()
        ->Unit(::benchmark::kMillisecond);
  }
  // Up to 1.9.5 the default reporter is a raw pointer to a static one, which Google Benchmark frees
  // unless it is passed in, so that a second run crashes. Later versions return a unique_ptr.
  const std::size_t matched = ::benchmark::RunSpecifiedBenchmarks(
      std::to_address(::benchmark::CreateDefaultDisplayReporter()));
  ::benchmark::ClearRegisteredBenchmarks();
  if (runner.failures() == 0) return matched == 0 ? 2 : 0;
  std::fprintf(stderr, "heed: %zu of %zu rows failed\n", runner.failures(), matched);
  return 1;
}

}  // namespace

int run_rows(int argc, char** argv, const std::vector<Family>& families,
             const std::vector<Row>& fixed) {
  ::benchmark::Initialize(&argc, argv, print_help);
  try {
    if (!Kokkos::is_initialized())
      fail("run_benchmarks", {"Kokkos is not initialised; make a Kokkos::ScopeGuard first"});
    const Options options = parse_options({argv + std::min(argc, 1), argv + argc});
    return run_registered(all_rows(families, fixed, options), options);
  } catch (const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

}  // namespace heed::detail::bench
