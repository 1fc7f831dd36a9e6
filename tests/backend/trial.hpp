#pragma once

// What the laws speak of: a Subject is one compiled pipeline on one back end, and a Trial is
// everything about a run of it that is not in its type.

#include <gtest/gtest.h>

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "support/launches.hpp"
#include "support/layout.hpp"
#include "support/oracle.hpp"
#include "support/random.hpp"

namespace heed::test {

/// Each variant reads the ones it needs.
struct Parameters {
  int reach = 1;  ///< A window, a maximum distance, or the length of a chunk or a document.
  double cap = 1;
  double slope = 1;  ///< That of head 0.
  std::function<bool(Index row, Index column)> dense_mask = [](Index, Index) { return true; };
  std::function<double(Index row, Index column)> dense_bias = [](Index, Index) { return 0.0; };

  // Only the stack of tests/every_kernel reads these.
  double early_slope = 0;  ///< Of an ALiBi bias before the soft cap, for every head.
  bool causal = false;
  std::function<double(Index distance)> distance_bias = [](Index) { return 0.0; };
  Index masked_pair = Index{1} << 60;  ///< The one whose q_pos * 46341 + k_pos is this.
};

struct Layouts {
  Layout q, k, scores, v, out, lse;
};

struct Trial : Problem {
  Parameters parameters;
  Layouts layouts;
  int threads = 2;

  /// One more than the greatest position of any row.
  Index position_end() const;
};

std::ostream& operator<<(std::ostream& stream, const Trial& trial);

enum class Stop { scores, weights, output };

struct Result {
  Array out;
  Array lse;  ///< Empty unless there is a softmax.
};

/// What a pipeline computes.
struct Form {
  std::string_view variant;
  Format element;
  Format out;
  Source source;
  Stop stop;
  bool tabulates_positions;  ///< If so, positions must be small and not negative.
  bool reads_query_rows;     ///< Whether a query means something else in another row.
  bool pointwise;
  bool gathers;  ///< If so, one kernel takes the place of prefill and decode.
  Definition (*define)(const Parameters&);

  Definition definition(const Trial& trial) const { return define(trial.parameters); }
  bool has_lse() const { return stop != Stop::scores && !pointwise; }
};

struct Subject : Form {
  std::string_view backend;
  std::function<Result(const Trial&)> run;
  bool in_pairs = false;  ///< Whether the CPU is made to multiply by a dot product.

  std::string name() const;

  /// As `run`, for a trial that is meant for one kernel: the test fails unless that had the work.
  /// Pipelines that decode does not take must go to prefill.
  Result run_in(Kernel kernel, const Trial& trial) const;
};

std::ostream& operator<<(std::ostream& stream, const Subject& subject);

/// Seeded by the running test's name, so it draws the same numbers when it runs alone;
/// `--gtest_random_seed=N` draws others.
Random random_for_this_test();

/// Random operands of this shape: packed, all in use, with the queries last.
Trial make_trial(const Form& form, Shape shape, Random& random);

/// Random in every respect, with extents and lengths at the edges of vectors, tiles and tasks.
Trial random_trial(const Form& form, Random& random);

/// Whether `result` keeps the promise of accuracy: against the precise answer, twice the error of
/// a naive evaluation in the element type, plus a few ulps. What is masked must be exact.
testing::AssertionResult is_accurate(const Form& form, const Trial& trial, const Result& result);

/// The same for `result.out` alone.
testing::AssertionResult is_accurate(const Form& form, const Trial& trial, const Array& out);

testing::AssertionResult runs_accurately(const Subject& subject, const Trial& trial);
testing::AssertionResult runs_accurately(const Subject& subject, Kernel kernel, const Trial& trial);

/// The promise of the forward pass: twice the error of a tensor library in the element type, and
/// some ulps of the accumulator, which here also cover the order of the sums over pairs.
void expect_gradient(const char* name, const Array& found, const Array& precise, const Array& naive,
                     const Format& element);

testing::AssertionResult same_bits(const Result& left, const Result& right);

}  // namespace heed::test
