#pragma once

// The reference's result for one query row, and how far from each element a kernel may lie.
//
// The allowance follows the row's own numbers: the rounding of each product goes through the
// stages, the normaliser and the sum over V. So large scores, or a pair on the very edge of a mask,
// loosen the check of their own row and of no other.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "heed/detail/reference/verify/verification.hpp"
#include "reference/src/verify/rounding.hpp"

namespace heed::detail {

/// Carries error intervals through one query row at a time. Each thread has one, and calls `score`
/// and then `finish` for a row.
class ReferenceRow {
 public:
  explicit ReferenceRow(const Verification& verification)
      : verification_(verification),
        problem_(verification.problem),
        rounding_(verification),
        query_(static_cast<std::size_t>(problem_.q.is_present() ? problem_.q.extent[3] : 0)),
        sources_(static_cast<std::size_t>(problem_.keys())),
        expected_(static_cast<std::size_t>(problem_.columns())),
        out_(expected_.size()) {
    kept_.reserve(sources_.size());
  }

  /// Takes a row's pairs through the score and mask stages. It stops at a look-up that is out of
  /// range, and returns that with its key.
  std::pair<OutOfRange, std::int64_t> score(const Region& sequence, std::int64_t query) {
    sequence_ = sequence;
    row_ = query;
    kept_.clear();
    if (!sequence.queries.contains(query)) return {};
    const double projection_error = load_query();
    for (std::int64_t key = sequence.keys.begin; key < sequence.keys.end; ++key) {
      InexactPoint point{sequence.point<double>(query, key), {0}, projection_error};
      if (verification_.mask_reads_scores) point.score = source(key);
      const ErrorInterval<bool> kept = verification_.mask(point);
      if (kept.hi && !verification_.mask_reads_scores) point.score = source(key);
      sources_[static_cast<std::size_t>(key)] = point.at.score = point.score.value;
      const OutOfRange out_of_range =
          verification_.out_of_range ? verification_.out_of_range(point.at) : OutOfRange{};
      if (out_of_range.happens.lo) return {out_of_range, key};
      if (!kept.hi) continue;
      ErrorInterval<double> score = verification_.score(point);
      const double masked = problem_.masked_score<double>();
      if (!kept.lo) score.admit(masked);
      if (!kept.value) score.value = masked;
      kept_.push_back({key, score});
    }
    return {};
  }

  /// Takes the scores through the rest of the pipeline, and sets `out()`, `lse()` and `row_max()`.
  void finish() {
    run_reference();
    if (problem_.stop == Stop::scores) {
      for (const auto& [key, score] : kept_) {
        at(key).admit(score.lo);
        at(key).admit(score.hi);
      }
      return;
    }
    if (!problem_.pointwise && is_nan(lse_.value)) {
      // A NaN score reaches every output and every kept weight, and may reach a masked one.
      for (ErrorInterval<double>& x : out_) x = is_nan(x.value) ? x : anything(x.value);
      return;
    }
    if (!problem_.pointwise) normalise();
    reweight();
    if (problem_.stop == Stop::output) return sum_values();
    for (const Pair& pair : kept_) at(pair.key).widen(error_of(pair.number));
  }

  std::span<const ErrorInterval<double>> out() const { return out_; }
  const ErrorInterval<double>& lse() const { return lse_; }
  const ErrorInterval<double>& row_max() const { return row_max_; }

  /// A key on which the mask's bounds contradict its value, or -1.
  std::int64_t misjudged_key() const {
    if (sequence_.empty() || !sequence_.queries.contains(row_)) return -1;
    constexpr std::int64_t nearby = 32;  // rows on each side, as bounds may fail only over a tile
    Region pairs = sequence_;
    pairs.queries = {row_, row_ + 1};
    const std::int64_t key = misjudged_key(pairs);
    pairs.queries = {max<std::int64_t>(row_ - nearby, 0),
                     min(row_ + nearby, sequence_.queries.end)};
    return key >= 0 ? key : misjudged_key(pairs);
  }

 private:
  /// A pair that the mask may keep, with its score, and later its weight.
  struct Pair {
    std::int64_t key;
    ErrorInterval<double> number;
  };

  static ErrorInterval<double> anything(double x) { return {x, lowest<double>, highest<double>}; }

  static double error_of(const ErrorInterval<double>& x) {
    return x.lo == x.hi ? 0 : max(x.hi - x.value, x.value - x.lo);
  }

  ErrorInterval<double>& at(std::int64_t column) { return out_[static_cast<std::size_t>(column)]; }
  std::int64_t batch() const { return sequence_.batches.begin; }
  std::int64_t head() const { return sequence_.heads.begin; }
  std::int64_t kv_head() const { return head() / sequence_.heads_per_kv_head; }

  /// Bisects the keys until the bounds decide, and then compares them with the mask's values.
  std::int64_t misjudged_key(const Region& pairs) const {
    const auto [begin, end] = pairs.keys;
    const Coverage claimed = verification_.coverage(pairs);
    if (claimed == Coverage::partial) {
      if (end - begin == 1) return -1;
      const std::int64_t key = misjudged_key(pairs.with_keys({begin, (begin + end) / 2}));
      return key >= 0 ? key : misjudged_key(pairs.with_keys({(begin + end) / 2, end}));
    }
    for (std::int64_t key = begin; key < end; ++key) {
      const double source = sources_[static_cast<std::size_t>(key)];
      const bool kept = verification_.mask({sequence_.point<double>(row_, key), {source}}).value;
      if (kept != (claimed == Coverage::full)) return key;
    }
    return -1;
  }

  /// Loads the query, and returns the greatest error of its product with a row of a projection's
  /// table.
  double load_query() {
    query_squares_ = 0;
    for (std::size_t f = 0; f < query_.size(); ++f) {
      query_[f] = problem_.q.real(batch(), head(), row_, static_cast<std::int64_t>(f));
      query_squares_ += query_[f] * query_[f];
    }
    double error = 0;
    for (const Array& table : verification_.vectors) {
      for (std::int64_t row = 0; row < table.extent[2]; ++row) {
        error = max(error, error_of(product(table, 0, head(), row)));
      }
    }
    return error;
  }

  ErrorInterval<double> source(std::int64_t key) const {
    if (problem_.scores.is_present()) return {problem_.scores.real(batch(), head(), row_, key)};
    return product(problem_.k, batch(), kv_head(), key);
  }

  /// The query's scaled dot product with a row, with a running error bound: half an ulp of each
  /// partial sum, and two ulps of each term as a margin for other orders of summation.
  ErrorInterval<double> product(const Array& rows, std::int64_t sequence, std::int64_t of_head,
                                std::int64_t row) const {
    double sum = 0;
    double rounded = 0;  // the error bound, in ulps of 1
    double term_squares = 0;
    double row_squares = 0;
    for (std::size_t f = 0; f < query_.size(); ++f) {
      const double x = rows.real(sequence, of_head, row, static_cast<std::int64_t>(f));
      const double term = query_[f] * x;
      sum += term;
      rounded += std::abs(sum) / 2 + 2 * std::abs(term);
      term_squares += term * term;
      row_squares += x * x;
    }
    double error = rounding_.arithmetic * rounded;
    if (!query_.empty() && verification_.transforms_q_or_k) {
      // The entries' errors are independent, so they add in quadrature. `mixed` allows for a
      // transform, such as RoPE, that passes one entry's error on to another.
      const double mixed = query_squares_ * row_squares / static_cast<double>(query_.size());
      constexpr double deviations = 3;
      error += deviations * rounding_.transforms * (std::sqrt(term_squares) + std::sqrt(mixed));
    }
    ErrorInterval<double> result{sum * problem_.scale};
    result.widen(error * std::abs(problem_.scale) + rounding_.least);
    return result;
  }

  /// Runs the dense reference on this row, with the products already computed as its given scores.
  void run_reference() {
    const auto line = [](double* data) {
      return Array{data, {}, {0, 0, 0, 1}, element_of<double>, sizeof(double), 4};
    };
    Problem problem = problem_;
    if (problem.q.is_present()) problem.scores = line(sources_.data());
    problem.out = line(expected_.data());
    double lse = 0;
    double row_max = 0;
    problem.lse = line(&lse);
    problem.row_max = line(&row_max);
    problem.lse.stride[3] = problem.row_max.stride[3] = 0;
    verification_.reference(
        problem,
        ((problem.is_ragged() ? 0 : batch()) * problem.heads() + head()) * problem.queries() +
            row_);
    std::ranges::transform(expected_, out_.begin(),
                           [](double x) { return ErrorInterval<double>{x}; });
    lse_ = {lse};
    row_max_ = {row_max, lowest<double>, lowest<double>};
    for (const auto& [key, score] : kept_) {
      row_max_.lo = max(row_max_.lo, score.lo);
      row_max_.hi = max(row_max_.hi, score.hi);
    }
    row_max_.widen(rounding_.least, rounding_.arithmetic);
  }

  /// The log-sum-exp of the sink and of one end, `lo` or `hi`, of each score's interval.
  double log_sum_exp(double ErrorInterval<double>::* end) const {
    const double sink =
        problem_.sinks.is_present() ? problem_.sinks.real(0, 0, 0, head()) : lowest<double>;
    double row_max = sink;
    for (const Pair& pair : kept_) row_max = max(row_max, pair.number.*end);
    if (std::isinf(row_max)) return row_max;
    double row_sum = std::exp(sink - row_max);
    for (const Pair& pair : kept_) row_sum += std::exp(pair.number.*end - row_max);
    return row_max + std::log(row_sum);
  }

  /// The softmax on intervals. A weight is greatest where its own score is greatest and the
  /// log-sum-exp is least.
  void normalise() {
    if (!sequence_.queries.contains(row_)) return;
    // The exponential rounds, and so does its argument, the score less the row max. The lse stands
    // in for the row max.
    const double row_max = std::isfinite(lse_.value) ? std::abs(lse_.value) : 0;
    const double margin = rounding_.arithmetic * (Rounding::margin + row_max);
    for (Pair& pair : kept_) pair.number.widen(margin, rounding_.arithmetic);
    const double row_sum_error = margin + rounding_.of_sum(std::ssize(kept_));
    const double least = log_sum_exp(&ErrorInterval<double>::lo) - row_sum_error;
    const double most = log_sum_exp(&ErrorInterval<double>::hi) + row_sum_error;
    lse_.admit(least);
    lse_.admit(most);
    const auto share = [](double score, double lse) {
      return score == lowest<double> ? 0 : min(std::exp(score - lse), 1.0);
    };
    for (auto& [key, x] : kept_)
      x = {share(x.value, lse_.value), share(x.lo, most), share(x.hi, least)};
  }

  /// Takes the weights through the weight stages, allowing for underflow before and after.
  void reweight() {
    double greatest = 0;
    for (const Pair& pair : kept_) greatest = max(greatest, pair.number.hi);
    const auto underflow = [lost = rounding_.tiny * (problem_.pointwise ? 1 : greatest)](auto x) {
      x.widen(min(lost, max(std::abs(x.lo), std::abs(x.hi))));
      return x;
    };
    for (auto& [key, weight] : kept_) {
      weight =
          underflow(verification_.weight({sequence_.point<double>(row_, key), underflow(weight)}));
    }
  }

  /// Adds the error of a row of values times a weight whose error is `error`. A transform may pass
  /// one entry's rounding on to another, so a transformed row also gets an error in proportion to
  /// its largest entry. `transformed_weight` is the weight for such a row, and otherwise 0.
  void add_errors(const Array& rows, std::int64_t sequence, std::int64_t of_head, std::int64_t row,
                  double error, double transformed_weight) {
    double* const errors = expected_.data();
    const auto head_dim = std::ssize(expected_);
    const Array values = rows;  // a copy, which the stores below cannot alias
    double greatest = 0;
    for (std::int64_t f = 0; f < head_dim; ++f) {
      const double size = std::abs(values.real(sequence, of_head, row, f));
      errors[f] += error * size;
      greatest = max(greatest, size);
    }
    for (std::int64_t f = 0; transformed_weight != 0 && f < head_dim; ++f) {
      errors[f] += 2 * rounding_.transforms * std::abs(transformed_weight) * greatest;
    }
  }

  /// Widens each output by the error of its weighted sum over V.
  void sum_values() {
    const auto terms = static_cast<std::int64_t>(std::ranges::count_if(kept_, [](const Pair& pair) {
      return !pair.number.is_certain() || pair.number.value != 0;
    }));
    // Terms of one sign may all round one way, which the last `widen` allows for. Where terms
    // cancel their errors mostly do too, so a term gets the geometric mean of one ulp and the whole
    // sum's error.
    const double of_term =
        rounding_.weights + std::sqrt(rounding_.of_sum(terms) * rounding_.arithmetic);
    std::ranges::fill(expected_, 0);  // from here on, the errors
    for (const auto& [key, weight] : kept_) {
      const double error = error_of(weight) + of_term * std::abs(weight.value);
      if (error == 0) continue;
      add_errors(problem_.v, batch(), kv_head(), key, error,
                 verification_.transforms_v ? weight.value : 0);
      if (!problem_.value_table.is_present()) continue;
      add_errors(problem_.value_table, 0, head(),
                 verification_.value_row(sequence_.point<double>(row_, key)), error, 0);
    }
    for (std::size_t f = 0; terms > 0 && f < out_.size(); ++f) {
      if (std::isfinite(expected_[f])) {
        out_[f].widen(expected_[f] + rounding_.least, rounding_.of_sum(terms));
      } else {
        out_[f] = anything(out_[f].value);
      }
    }
  }

  const Verification& verification_;
  const Problem& problem_;
  Rounding rounding_;
  Region sequence_;
  std::int64_t row_ = 0;
  std::vector<double> query_;
  double query_squares_ = 0;
  std::vector<double> sources_;  ///< for each key, its score before any stage
  std::vector<Pair> kept_;
  std::vector<double> expected_;
  std::vector<ErrorInterval<double>> out_;
  ErrorInterval<double> lse_{0};
  ErrorInterval<double> row_max_{0};
};

}  // namespace heed::detail
