#include <algorithm>
#include <cmath>

#include "backend/trial.hpp"

namespace heed::test {
namespace {

/// The "few ulps" of the promise. They are ulps of the accumulator, not of a 16-bit type.
constexpr double few = 4;

/// On a small tensor, one naive evaluation may be far better than its kind by luck. So a result
/// fails only if it fails against each of this many, which differ in the order of their sums.
constexpr int naive_orders = 8;

double greatest_error(const Array& actual, const Array& precise) {
  double greatest = 0;
  for (std::size_t n = 0; n < precise.values().size(); ++n) {
    const double error = std::abs(actual.values()[n] - precise.values()[n]);
    if (std::isfinite(error)) greatest = std::max(greatest, error);
  }
  return greatest;
}

class Judge {
 public:
  Judge(const Form& form, const Trial& trial)
      : form_(form),
        trial_(trial),
        precise_(evaluate_precisely(trial, form.definition(trial), form.element)) {}

  testing::AssertionResult out(const Array& actual) const {
    if (form_.stop == Stop::scores)
      return compare("the score", actual, &Answer::scores,
                     std::max(1.0, precise_.scores.magnitude()));
    auto exact = masked_is_zero(actual);
    if (!exact) return exact;
    if (form_.stop == Stop::weights)
      return compare("the weight", actual, &Answer::weights,
                     std::max(1.0, precise_.weights.magnitude()));
    return compare("the output", actual, &Answer::output,
                   trial_.v.magnitude() * greatest_row_weight());
  }

  testing::AssertionResult lse(const Array& actual) const {
    return compare("lse", actual, &Answer::lse, std::max(1.0, precise_.lse.magnitude()));
  }

 private:
  /// That of a softmax is 1.
  double greatest_row_weight() const {
    double greatest = 1;
    for_each_row(precise_.weights.extents(), [&](Index b, Index h, Index i) {
      double sum = 0;
      for (const double weight : precise_.weights.row(b, h, i)) sum += std::abs(weight);
      greatest = std::max(greatest, sum);
    });
    return greatest;
  }

  /// `magnitude` is that of the terms that make up an element, which may cancel in their sum.
  testing::AssertionResult compare(const char* what, const Array& actual, Array Answer::* part,
                                   double magnitude) const {
    double naive_error = 0;
    auto verdict = compare(what, actual, precise_.*part, magnitude, naive_error);
    for (int order = 0; order < naive_orders && !verdict; ++order) {
      const Answer naive = evaluate_naively(trial_, form_.definition(trial_), form_.element, order);
      naive_error = std::max(naive_error, greatest_error(naive.*part, precise_.*part));
      verdict = compare(what, actual, precise_.*part, magnitude, naive_error);
    }
    return verdict;
  }

  testing::AssertionResult compare(const char* what, const Array& actual, const Array& precise,
                                   double magnitude, double naive_error) const {
    if (actual.extents() != precise.extents())
      return testing::AssertionFailure() << what << " has the wrong extents" << trial_;
    const double allowed = 2 * naive_error + few * form_.element.accumulator().ulp(magnitude);
    for (std::size_t n = 0; n < precise.values().size(); ++n) {
      const double found = actual.values()[n];
      const double expected = precise.values()[n];
      const double error = std::abs(found - expected);
      if (found == expected || error <= allowed) continue;
      if (std::isfinite(error) && error <= allowed + form_.out.ulp(expected) / 2) continue;
      return testing::AssertionFailure()
             << what << " at " << precise.place_of(n) << " is " << found << ", not " << expected
             << ": an error of " << error << " where the naive one is " << naive_error << trial_;
    }
    return testing::AssertionSuccess();
  }

  /// A masked pair's weight, and the output of a row with no keys, have no rounding error.
  testing::AssertionResult masked_is_zero(const Array& actual) const {
    const auto values = actual.values();
    for (std::size_t n = 0; n < values.size(); ++n) {
      const bool no_keys = precise_.lse.values()[n / actual.extents()[3]] == -infinity;
      const bool masked = form_.stop == Stop::weights && precise_.scores.values()[n] == -infinity;
      if ((no_keys || masked) && values[n] != 0)
        return testing::AssertionFailure()
               << actual.place_of(n) << " is masked, but holds " << values[n] << trial_;
    }
    return testing::AssertionSuccess();
  }

  const Form& form_;
  const Trial& trial_;
  Answer precise_;
};

}  // namespace

testing::AssertionResult is_accurate(const Form& form, const Trial& trial, const Result& result) {
  const Judge judge(form, trial);
  const auto verdict = judge.out(result.out);
  return verdict && form.has_lse() ? judge.lse(result.lse) : verdict;
}

testing::AssertionResult is_accurate(const Form& form, const Trial& trial, const Array& out) {
  return Judge(form, trial).out(out);
}

testing::AssertionResult runs_accurately(const Subject& subject, const Trial& trial) {
  return is_accurate(subject, trial, subject.run(trial));
}

testing::AssertionResult runs_accurately(const Subject& subject, Kernel kernel,
                                         const Trial& trial) {
  return is_accurate(subject, trial, subject.run_in(kernel, trial));
}

void expect_gradient(const char* name, const Array& found, const Array& precise, const Array& naive,
                     const Format& element) {
  ASSERT_EQ(found.extents(), precise.extents()) << name;
  double naive_error = 0;
  for (std::size_t n = 0; n < precise.values().size(); ++n)
    naive_error = std::max(naive_error, std::abs(naive.values()[n] - precise.values()[n]));
  const double allowed = 2 * naive_error + 16 * element.accumulator().ulp(precise.magnitude());
  ASSERT_LT(allowed, precise.magnitude() / 8) << name << ": the test would accept anything";
  for (std::size_t n = 0; n < precise.values().size(); ++n)
    ASSERT_NEAR(found.values()[n], precise.values()[n], allowed) << name << precise.place_of(n);
}

testing::AssertionResult same_bits(const Result& left, const Result& right) {
  const auto verdict = same_bits(left.out, right.out);
  return verdict ? same_bits(left.lse, right.lse) << " in lse" : verdict;
}

}  // namespace heed::test
