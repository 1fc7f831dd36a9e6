// run_benchmarks from its command line to its JSON. No test depends on how long anything takes.

#include <gmock/gmock.h>

#include <cmath>
#include <heed/benchmark.hpp>
#include <string>
#include <vector>

#include "arguments.hpp"

namespace heed::test {
namespace {

using namespace placeholders;
using testing::HasSubstr;
using testing::Not;

struct Outcome {
  /// What follows a key in each of the JSON's rows that has it.
  std::vector<std::string> column(const std::string& key) const {
    const std::string start = "\"" + key + "\": ";
    std::vector<std::string> values;
    for (auto at = json.find(start); at != std::string::npos; at = json.find(start, at)) {
      at += start.size();
      values.push_back(json.substr(at, json.find('\n', at) - at));
    }
    return values;
  }

  double number(const std::string& key, std::size_t row = 0) const {
    return std::stod(column(key).at(row));
  }

  int status;
  std::string json;
  std::string messages;
};

template <class... Sweeps>
Outcome outcome_of(const std::vector<std::string>& flags, const Sweeps&... sweeps) {
  // Google Benchmark keeps its flags from one call to the next.
  std::vector<std::string> words{"sweep",
                                 "--benchmark_format=json",
                                 "--benchmark_filter=all",
                                 "--benchmark_min_time=1e-9",
                                 "--batch=1",
                                 "--heads=2",
                                 "--width=8",
                                 "--length=40"};
  words.insert(words.end(), flags.begin(), flags.end());
  auto arguments = pointers_to(words);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = run_benchmarks(static_cast<int>(words.size()), arguments.data(), sweeps...);
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

/// The identity, with bounds that are false if `lies`: they say that it is never below 1.
struct Suspect {
  static constexpr const char* name = "suspect";

  template <class T>
  KOKKOS_FUNCTION static T value(T x, T) {
    return x;
  }

  template <class T>
  KOKKOS_FUNCTION static Interval<T> bounds(Interval<T> x, Interval<T> lies) {
    return lies.lo == 0 ? x : Interval<T>{1, 1};
  }
};

/// Keeps `k_pos <= q_pos`, unless its bounds lie.
auto suspect_mask(int lies) { return Mask(call(Suspect{}, q_pos - k_pos + 1, lies) > 0); }

auto two_by_two(const std::string& second_mask = "causal") {
  const auto slopes = []<class U>(const Shape& shape) {
    return AlibiBias(alibi_slopes<U>(shape.heads));
  };
  return Sweep("s", Slot("bias", Choice("none"), Choice("alibi", slopes)),
               Slot("mask", Choice("none"), Choice(second_mask, suspect_mask(0))), Softmax())
      .types<float>()
      .head_widths<32>();
}

auto with_mask(const std::string& name, int lies) {
  return Sweep(name, suspect_mask(lies), Softmax()).types<float>().head_widths<32>();
}

TEST(Sweep, RegistersTheProductUnderItsNames) {
  const Outcome outcome = outcome_of({}, two_by_two());
  EXPECT_EQ(outcome.status, 0) << outcome.json;
  const auto row = [](const std::string& choices) {
    return "\"s/" + choices + "/float/B:1/H:2/T:40/D:8/manual_time\",";
  };
  EXPECT_THAT(outcome.column("name"),
              testing::ElementsAre(row("bias:none/mask:none"), row("bias:none/mask:causal"),
                                   row("bias:alibi/mask:none"), row("bias:alibi/mask:causal")));
}

TEST(Sweep, CountsOnlyKeptPairs) {
  const Outcome outcome =
      outcome_of({"--batch=2", "--kv_heads=1", "--queries=200", "--length=300",
                  "--layout=token_major", "--peak_tflops=2", "--benchmark_filter=bias:none"},
                 two_by_two());
  ASSERT_EQ(outcome.status, 0) << outcome.json;
  EXPECT_THAT(outcome.json, HasSubstr("/float/B:2/H:2/Hkv:1/Tq:200/T:300/D:8/token_major/"));
  const double pairs[] = {200 * 300, 200 * 100 + 200 * 201 / 2.0};
  for (const std::size_t row : {0, 1}) {
    const double seconds = 1e-3 * outcome.number("best_ms", row);
    const double rate = detail::bench::on_gpu ? 1e12 * outcome.number("TFLOP/s", row)
                                              : 1e9 * outcome.number("GFLOP/s", row);
    EXPECT_EQ(std::round(rate * seconds), 4 * 8 * 2 * 2 * pairs[row]);
    EXPECT_NEAR(outcome.number("percent_of_peak", row) / (100 * rate / 2e12), 1, 1e-9);
    EXPECT_NEAR(outcome.number("speed_up", row) * 1e3 * seconds / outcome.number("unfused_ms", row),
                1, 1e-9);
  }
  // Whole tiles are fewer than the 33% of the pairs that are masked.
  EXPECT_EQ(outcome.number("percent_skipped", 0), 0);
  EXPECT_GT(outcome.number("percent_skipped", 1), 5);
  EXPECT_LT(outcome.number("percent_skipped", 1), 33);
}

TEST(Sweep, DoesNotTimeAWrongRowAndGoesOn) {
  const Outcome outcome = outcome_of({}, with_mask("wrong", 1), with_mask("right", 0));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.messages, HasSubstr("1 of 2 rows failed"));
  EXPECT_THAT(outcome.column("error_message"), testing::ElementsAre(HasSubstr("verify: out(")));
  EXPECT_EQ(outcome.column("best_ms").size(), 1);
  EXPECT_GT(outcome.json.find("best_ms"), outcome.json.find("right/"));
}

TEST(Sweep, ShowsProgressThroughTheRowsThatTheFilterLeaves) {
  for (const char* filter : {"--benchmark_filter=alibi", "--benchmark_filter=-bias:none"}) {
    const std::string messages = outcome_of({filter}, two_by_two()).messages;
    EXPECT_THAT(messages, HasSubstr("[1/2] s/bias:alibi/mask:none/"));
    EXPECT_THAT(messages, testing::ContainsRegex("2/2. about .* left, s/bias:alibi/mask:causal/"));
  }
}

TEST(Sweep, SaysWhyARowIsNotRunUnfused) {
  const Outcome outcome = outcome_of({"--unfused_gib=0"}, with_mask("s", 0));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.json, HasSubstr("unfused needs --unfused_gib=1"));
  EXPECT_THAT(outcome.json, Not(HasSubstr("speed_up")));
}

TEST(Sweep, FailsARowThatCannotBeAllocated) {
  const Outcome outcome =
      outcome_of({"--batch=2000000000", "--length=2000000000"}, with_mask("s", 0));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.json, HasSubstr("cannot allocate"));
}

TEST(Sweep, RefusesBeforeAnythingRuns) {
  const auto expect_refusal = [](const Outcome& outcome, const char* words) {
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_THAT(outcome.messages, HasSubstr(words));
    EXPECT_EQ(outcome.json, "");
  };
  const auto sweep = with_mask("s", 0);
  expect_refusal(outcome_of({"--types=float,double"}, sweep),
                 "found double, but the sweep 's' was compiled for float;");
  expect_refusal(outcome_of({"--width=8,33"}, sweep),
                 "found 33, but the sweep 's' was compiled for at most 32;");
  expect_refusal(outcome_of({"--benchmark_filter=absent"}, sweep), "absent");
  expect_refusal(outcome_of({"--benchmark_filter=("}, sweep), "benchmark");
  expect_refusal(outcome_of({}, sweep, sweep), "two sweeps are named 's'");
  expect_refusal(outcome_of({}, with_mask("a/b", 0)), "Sweep: the name is 'a/b'");
  expect_refusal(outcome_of({}, two_by_two("none")), "mask has two choices named 'none'");
}

}  // namespace
}  // namespace heed::test
