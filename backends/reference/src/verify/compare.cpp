// Compares a kernel's output with the reference's error intervals, element by element, and words
// the Verdict.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/checks/lookup_search.hpp"
#include "heed/detail/reference/verify/verification.hpp"
#include "reference/src/golden_ratio_order.hpp"
#include "reference/src/number_text.hpp"
#include "reference/src/verify/reference_row.hpp"

namespace heed::detail {
namespace {

constexpr std::int64_t no_row = highest<std::int64_t>;

/// The indices of a row, from its number through all sequences and heads.
struct RowPlace {
  RowPlace(const Batch& problem, std::int64_t row)
      : batch(problem.sequence_with(row / problem.queries() / problem.heads(),
                                    row % problem.queries())),
        head(row / problem.queries() % problem.heads()),
        query(row % problem.queries()) {}

  std::int64_t batch;
  std::int64_t head;
  std::int64_t query;
};

/// `x`, rounded to the element type of `like`.
double stored(const Array& like, double x) {
  alignas(double) std::byte room[sizeof(double)] = {};
  const Array one{.data = room, .element = like.element};
  one.set_real(0, 0, 0, 0, x);
  return one.real(0, 0, 0, 0);
}

/// The counts of compared and wrong elements, and the first wrong one: a thread's, or merged.
class Findings {
 public:
  /// Checks one element, whose name is `place()`. Returns whether it is the first wrong one so far.
  template <class Place>
  bool judge(std::int64_t row, const Array& array, double found,
             const ErrorInterval<double>& expected, const Place& place) {
    ++elements_;
    const double lo = stored(array, expected.lo);
    const double hi = stored(array, expected.hi);
    if ((lo == lowest<double> && hi == highest<double>) ||
        (is_nan(found) && is_nan(expected.value))) {
      ++undecided_;
    } else if (!(lo <= found && found <= hi)) {
      ++bad_;
      if (row >= bad_row_) return false;
      bad_row_ = row;
      constexpr int digits = 9;  // enough to tell any two floats apart
      first_bad_ = concatenate(
          {place(), " is ", figure(found, digits), ", expected ", figure(expected.value, digits)});
      const double allowed = max(hi - expected.value, expected.value - lo);
      if (allowed > 0 && std::isfinite(allowed)) first_bad_ += " within " + figure(allowed, 2);
      return true;
    } else if (std::isfinite(found - expected.value)) {
      greatest_error_ = max(greatest_error_, std::abs(found - expected.value));
    }
    return false;
  }

  void add_cause(const std::string& cause) { first_bad_ += "; " + cause; }

  void merge(const Findings& other) {
    elements_ += other.elements_;
    undecided_ += other.undecided_;
    bad_ += other.bad_;
    greatest_error_ = max(greatest_error_, other.greatest_error_);
    if (other.bad_row_ >= bad_row_) return;
    bad_row_ = other.bad_row_;
    first_bad_ = other.first_bad_;
  }

  Verdict verdict(const std::string& scope) const {
    const std::string elements = counted(elements_, "element") + scope;
    if (bad_ > 0) {
      return {false,
              error_text("verify", {first_bad_, ". Wrong: ", grouped(bad_), " of ", elements})};
    }
    std::string words = concatenate({"the kernel agrees with the reference on ", elements,
                                     ", to within ", figure(greatest_error_, 2)});
    if (undecided_ > 0) {
      words += concatenate(
          {"; ", grouped(undecided_), " of them meet a NaN or an infinity, and prove nothing"});
    }
    return {true, error_text("verify", {words})};
  }

 private:
  std::int64_t elements_ = 0;
  std::int64_t undecided_ = 0;
  std::int64_t bad_ = 0;
  double greatest_error_ = 0;
  std::int64_t bad_row_ = no_row;
  std::string first_bad_;
};

/// An element as the user would index an array of this rank, such as "out(0, 3)".
std::string element_text(const char* name, int rank, std::vector<std::int64_t> indices) {
  indices.erase(indices.begin(), indices.end() - rank);
  std::string words;
  for (const std::int64_t index : indices)
    words += (words.empty() ? "" : ", ") + std::to_string(index);
  return concatenate({name, "(", words, ")"});
}

void judge_row(const Verification& verification, const ReferenceRow& reference, std::int64_t row,
               Findings& findings) {
  const Problem& problem = verification.problem;
  const RowPlace at(problem, row);
  const int rank = problem.source().rank;
  bool is_first = false;
  std::int64_t column = 0;
  for (const ErrorInterval<double>& expected : reference.out()) {
    const double found = problem.out.real(at.batch, at.head, at.query, column);
    is_first |= findings.judge(row, problem.out, found, expected, [&] {
      return element_text("out", rank, {at.batch, at.head, at.query, column});
    });
    ++column;
  }
  const auto judge_statistic = [&](const char* name, const Array& array,
                                   const ErrorInterval<double>& expected) {
    if (!array.is_present()) return;
    is_first |= findings.judge(
        row, array, array.real(0, at.batch, at.head, at.query), expected,
        [&] { return element_text(name, array.rank, {at.batch, at.head, at.query}); });
  };
  judge_statistic("lse", problem.lse, reference.lse());
  judge_statistic("row_max", problem.row_max, reference.row_max());
  if (const std::int64_t key = is_first ? reference.misjudged_key() : -1; key >= 0) {
    const Region sequence = problem.sequence(at.batch);
    findings.add_cause(concatenate(
        {"the mask's bounds contradict its value at q_pos ", sequence.query_offset + at.query,
         ", k_pos ", sequence.key_offset + key, ", so those of a function in it are too narrow"}));
  }
}

/// The rows to compare, in rising order, or nothing if all are to be compared.
std::vector<std::int64_t> sample_of(std::int64_t rows, std::int64_t keys, std::int64_t most_pairs) {
  constexpr std::int64_t least_rows = 4;  // the first, the last and two between, however long
  const std::int64_t count = std::max(least_rows, most_pairs / std::max<std::int64_t>(keys, 1));
  if (count >= rows) return {};
  std::vector<std::int64_t> sample{rows - 1};
  const GoldenRatioOrder order(rows - 1);
  for (std::int64_t turn = 0; turn + 1 < count; ++turn) sample.push_back(order[turn]);
  std::ranges::sort(sample);
  return sample;
}

}  // namespace

Verdict compare(const Verification& verification, std::int64_t most_pairs) {
  const Problem& problem = verification.problem;
  const std::int64_t rows = problem.query_batches() * problem.heads() * problem.queries();
  const std::vector<std::int64_t> sample = sample_of(rows, problem.keys(), most_pairs);
  const std::int64_t count = sample.empty() ? rows : std::ssize(sample);

  struct Worker {
    explicit Worker(const Verification& of_call) : reference(of_call) {}

    ReferenceRow reference;
    Findings findings;
    std::int64_t out_of_range_row = no_row;
    std::string out_of_range;
  };
  std::vector<Worker> workers;
  while (std::ssize(workers) < std::min<std::int64_t>(verification.threads, count))
    workers.emplace_back(verification);

  // Rows are taken in order, so by the time that all threads stop, one has met the first look-up
  // that is out of range.
  std::atomic<std::int64_t> next = 0;
  verification.in_parallel([&](int thread) {
    if (thread >= std::ssize(workers)) return;
    Worker& worker = workers[static_cast<std::size_t>(thread)];
    for (std::int64_t turn = next++; turn < count; turn = next++) {
      const std::int64_t row = sample.empty() ? turn : sample[static_cast<std::size_t>(turn)];
      const RowPlace at(problem, row);
      Region pairs = problem.sequence(at.batch, at.head);
      if (const auto [out_of_range, key] = worker.reference.score(pairs, at.query);
          out_of_range.happens.lo) {
        pairs.queries.begin = at.query;
        pairs.keys.begin = key;
        worker.out_of_range_row = row;
        worker.out_of_range = out_of_range_text(pairs, out_of_range);
        next = count;
      } else if (problem.out.is_present()) {
        worker.reference.finish();
        judge_row(verification, worker.reference, row, worker.findings);
      }
    }
  });

  const auto first = std::ranges::min_element(workers, {}, &Worker::out_of_range_row);
  if (first != workers.end() && first->out_of_range_row != no_row)
    return {false, first->out_of_range};
  Findings all;
  for (const Worker& worker : workers) all.merge(worker.findings);
  return all.verdict(
      sample.empty() ? "" : concatenate({" in ", grouped(count), " of ", counted(rows, "row")}));
}

Verdict compare_operand(const OperandJob& job, const Array& expected) {
  // A margin over the few roundings of a transform, such as RoPE's sine, cosine and products.
  constexpr double transform_ulps = 8;
  const double rounding =
      transform_ulps * (job.from.element == element_of<double> ? epsilon<double> : epsilon<float>);
  Findings findings;
  for (std::int64_t row = 0; row < job.batches() * job.heads() * job.queries(); ++row) {
    const RowPlace at(job, row);
    const auto entry = [&](const Array& x, std::int64_t f) {
      return x.real(at.batch, at.head, at.query, f);
    };
    double size = 0;  // the row's largest entry, as a transform may mix the entries
    for (std::int64_t f = 0; f < job.from.extent[3]; ++f) {
      for (const double x : {entry(job.from, f), entry(expected, f)}) {
        if (std::isfinite(x)) size = max(size, std::abs(x));
      }
    }
    for (std::int64_t f = 0; f < job.from.extent[3]; ++f) {
      ErrorInterval<double> exact{entry(expected, f)};
      exact.widen(rounding * size);
      findings.judge(row, job.to, entry(job.to, f), exact, [&] {
        return element_text("out", job.from.rank, {at.batch, at.head, at.query, f});
      });
    }
  }
  return findings.verdict("");
}

}  // namespace heed::detail
