#pragma once

// Attention by its definition, on whole matrices. It includes nothing of Heed or Kokkos, so that
// the two cannot agree through a shared mistake.

#include <functional>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "support/array.hpp"
#include "support/format.hpp"

namespace heed::test {

struct Shape {
  Index batch = 1;
  Index heads = 1;
  Index kv_heads = 1;
  Index queries = 1;
  Index keys = 1;
  Index width = 1;
  Index value_width = 1;

  Extents q() const { return {batch, heads, queries, width}; }
  Extents k() const { return {batch, kv_heads, keys, width}; }
  Extents v() const { return {batch, kv_heads, keys, value_width}; }
  Extents scores() const { return {batch, heads, queries, keys}; }
  Extents output() const { return {batch, heads, queries, value_width}; }
  Extents lse() const { return {batch, heads, queries, 1}; }
};

/// Where one batch item stands. It uses the query rows [0, query_length) and the key rows
/// [key_start, key_length).
struct Item {
  Index query_offset = 0;
  Index key_offset = 0;
  Index query_length = 0;
  Index key_start = 0;
  Index key_length = 0;
};

enum class Source { product, given };

struct Problem {
  Shape shape;
  Source source = Source::product;
  Array q, k;    ///< For Source::product.
  Array scores;  ///< For Source::given.
  Array v;
  double scale = 1;
  std::vector<Item> items;
};

struct Pair {
  Index batch, head, kv_head, q_pos, k_pos, q_index, k_index;
};

/// A score, in the type that a definition is to compute in.
using Score = std::variant<float, double, long double>;

/// A pair's new score, or nothing if it is masked.
using Outcome = std::optional<long double>;

enum class Operand { q, k, v };

/// One row of an operand.
struct Token {
  Operand operand;
  Index batch, position, index;
};

/// What a variant's stages mean. Each function but the first may be empty.
struct Definition {
  std::function<Outcome(Score score, const Pair&)> score;  ///< Its score and mask stages.
  std::function<void(const Token&, std::span<long double> row)> embed;
  std::function<double(const Pair&, Index feature)> key_gain, value_gain;
  std::function<double(Index head)> sink;
  std::function<double(const Pair&)> weight_factor;
  bool pointwise = false;  ///< Whether `score` gives the weight. If so, lse is only -inf or 0.
};

inline Outcome keep_if(bool kept, long double score) {
  return kept ? Outcome(score) : std::nullopt;
}

/// A query row that is not in use holds 0 in all but lse.
struct Answer {
  Array scores, weights, output, lse;
};

/// Works in double, or in long double if `element` is double itself.
Answer evaluate_precisely(const Problem& problem, const Definition& definition,
                          const Format& element);

/// Works as a tensor library would: it sums in the accumulator, and stores the scores, the weights
/// and the output as `element`. Each `order` is another order of the terms of the dot products; the
/// odd ones also scale Q in place of the product.
Answer evaluate_naively(const Problem& problem, const Definition& definition, const Format& element,
                        int order);

struct Gradients {
  Array q, k, v;
  Array scores;  ///< Of the final scores, and 0 where they are masked.
};

/// The gradients of a softmax's output, given its own, for a definition that has only a `score`.
/// It works in double, and rounds each tensor to `stored` as a tensor library would.
Gradients differentiate(const Problem& problem, const Definition& definition, const Array& d_out,
                        const Format& stored = double_format);

}  // namespace heed::test
