#pragma once

// The dense reference kernel, which defines a pipeline's result: one query row at a time, in
// double, with every pair evaluated, and no tiles, bounds or hoisting.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/value.hpp"

namespace heed::detail {

/// A pair's score before any stage, in the first head and sequence of a region.
KOKKOS_INLINE_FUNCTION double source_score(const Problem& problem, const Region& sequence,
                                           std::int64_t query, std::int64_t key) {
  const std::int64_t batch = sequence.batches.begin;
  const std::int64_t head = sequence.heads.begin;
  if (problem.scores.is_present()) return problem.scores.real(batch, head, query, key);
  const std::int64_t kv_head = head / sequence.heads_per_kv_head;
  double sum = 0;
  for (std::int64_t f = 0; f < problem.q.extent[3]; ++f) {
    sum += problem.q.real(batch, head, query, f) * problem.k.real(batch, kv_head, key, f);
  }
  return sum * problem.scale;
}

/// Computes one query row, by a three-pass softmax: row max, row sum, and then the weights. Rows
/// are numbered through all sequences and heads.
template <class Fused>
class DenseRows {
 public:
  DenseRows(const Problem& problem, const Fused& fused) : problem_(problem), fused_(fused) {}

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t query = index % problem_.queries();
    const std::int64_t head = index / problem_.queries() % problem_.heads();
    const std::int64_t batch =
        problem_.sequence_with(index / problem_.queries() / problem_.heads(), query);
    const Region sequence = problem_.sequence(batch, head);
    const auto write = [&](std::int64_t column, double x) {
      problem_.out.set_real(batch, head, query, column, x);
    };

    if (problem_.stop == Stop::scores) {
      for (std::int64_t key = 0; key < problem_.keys(); ++key) {
        write(key, sequence.queries.contains(query) ? score(sequence, query, key) : 0);
      }
      return;
    }

    const double sink =
        problem_.sinks.is_present() ? problem_.sinks.real(0, 0, 0, head) : lowest<double>;
    const bool has_sink = sequence.queries.contains(query) && sink != lowest<double>;
    double greatest = lowest<double>;
    for (std::int64_t key = 0; key < problem_.keys(); ++key) {
      const double s = score(sequence, query, key);
      greatest = is_nan(s) || s > greatest ? s : greatest;
    }
    if (problem_.row_max.is_present()) problem_.row_max.set_real(0, batch, head, query, greatest);
    const double row_max = max(has_sink ? sink : -largest_finite<double>, greatest);
    double row_sum = !has_sink ? 0 : sink == row_max ? 1 : std::exp(sink - row_max);
    for (std::int64_t key = 0; key < problem_.keys(); ++key) {
      row_sum += std::exp(score(sequence, query, key) - row_max);
    }
    if (problem_.lse.is_present())
      problem_.lse.set_real(0, batch, head, query, row_max + std::log(row_sum));
    const auto weight = [&](std::int64_t key) {
      const double s = score(sequence, query, key);
      Point<double> at = sequence.point<double>(query, key);
      at.score = problem_.pointwise ? s : s == lowest<double> ? 0 : std::exp(s - row_max) / row_sum;
      return value_of(fused_.weight, at);
    };

    if (problem_.stop == Stop::weights) {
      for (std::int64_t key = 0; key < problem_.keys(); ++key) write(key, weight(key));
      return;
    }

    const std::int64_t head_dim = problem_.v.extent[3];
    double sums[max_head_dim];
    for (std::int64_t f = 0; f < head_dim; ++f) sums[f] = 0;
    for (std::int64_t key = 0; key < problem_.keys(); ++key) {
      const double w = weight(key);
      for (std::int64_t f = 0; w != 0 && f < head_dim; ++f) {
        sums[f] += w * value(sequence, query, key, f);
      }
    }
    for (std::int64_t f = 0; f < head_dim; ++f) write(f, sums[f]);
  }

 private:
  KOKKOS_FUNCTION double value(const Region& sequence, [[maybe_unused]] std::int64_t query,
                               std::int64_t key, std::int64_t f) const {
    const std::int64_t head = sequence.heads.begin;
    double x = problem_.v.real(sequence.batches.begin, head / sequence.heads_per_kv_head, key, f);
    if constexpr (Fused::has_value_term) {
      x += problem_.value_table.real(
          0, head, value_of(fused_.value_row, sequence.point<double>(query, key)), f);
    }
    return x;
  }

  /// The final score of a pair. If it is masked or not in use, that is -inf, or 0 if scores are
  /// weights already.
  KOKKOS_FUNCTION double score(const Region& sequence, std::int64_t query, std::int64_t key) const {
    const double masked = problem_.masked_score<double>();
    if (!sequence.queries.contains(query) || !sequence.keys.contains(key)) return masked;
    Point<double> at = sequence.point<double>(query, key);
    at.score = source_score(problem_, sequence, query, key);
    return value_of(fused_.mask, at) ? value_of(fused_.score, at) : masked;
  }

  Problem problem_;
  Fused fused_;
};

/// `fused` is lowered to double, and the operands have been through their transforms.
template <class Space, class Fused>
void run_dense(const Space& space, const Problem& problem, const Fused& fused) {
  const std::int64_t rows = problem.query_batches() * problem.heads() * problem.queries();
  for_each_index("heed::reference", space, rows, DenseRows<Fused>(problem, fused));
}

}  // namespace heed::detail
