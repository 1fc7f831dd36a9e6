#include <algorithm>

#include "support/oracle.hpp"

namespace heed::test {
namespace {

/// Of a kept pair's final score in its first, by a central difference.
double derivative_at(const Definition& definition, long double score, const Pair& pair) {
  constexpr long double step = 0x1p-20;
  const auto at = [&](long double x) { return definition.score(x, pair).value_or(0); };
  return static_cast<double>((at(score + step) - at(score - step)) / (2 * step));
}

/// Sums in the accumulator of `stored`.
double dot(std::span<const double> left, std::span<const double> right, const Format& stored) {
  const bool in_float = stored != double_format;
  double sum = 0;
  for (std::size_t f = 0; f < left.size(); ++f) {
    sum += left[f] * right[f];
    if (in_float) sum = static_cast<float>(sum);
  }
  return sum;
}

void add_multiple(std::span<double> sums, double factor, std::span<const double> terms) {
  for (std::size_t f = 0; f < sums.size(); ++f) sums[f] += factor * terms[f];
}

}  // namespace

Gradients differentiate(const Problem& problem, const Definition& definition, const Array& d_out,
                        const Format& stored) {
  const Shape& shape = problem.shape;
  const Answer answer = evaluate_naively(problem, definition, stored, 0);
  Gradients d{Array(shape.q()), Array(shape.k()), Array(shape.v()), Array(shape.scores())};
  for_each_row(shape.lse(), [&](Index b, Index h, Index i) {
    const Index g = h / (shape.heads / shape.kv_heads);
    const Item& item = problem.items[b];
    const auto d_row = d_out.row(b, h, i);
    const auto query = problem.q.row(b, h, i);
    const double delta = dot(d_row, answer.output.row(b, h, i), stored);
    for (Index j = 0; j < shape.keys; ++j) {
      const double weight = answer.weights(b, h, i, j);
      if (weight == 0) continue;
      const auto key = problem.k.row(b, g, j);
      const double d_weight = stored.round(dot(d_row, problem.v.row(b, g, j), stored));
      const double d_score = d.scores(b, h, i, j) = stored.round(weight * (d_weight - delta));
      const Pair pair{b, h, g, item.query_offset + i, item.key_offset + j, i, j};
      const double score = problem.scale * dot(query, key, stored);
      const double d_product =
          problem.scale * stored.round(d_score * derivative_at(definition, score, pair));
      add_multiple(d.q.row(b, h, i), d_product, key);
      add_multiple(d.k.row(b, g, j), d_product, query);
      add_multiple(d.v.row(b, g, j), weight, d_row);
    }
  });
  for (Array* gradient : {&d.q, &d.k, &d.v})
    for (double& x : gradient->values()) x = stored.round(x);
  return d;
}

}  // namespace heed::test
