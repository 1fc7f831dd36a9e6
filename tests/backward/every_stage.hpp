#pragma once

// Pipelines that between them have every stage. Each takes a model, which has its learned tensors.

#include <heed/heed.hpp>

#include "support/oracle.hpp"
#include "support/random.hpp"
#include "support/selection.hpp"
#include "support/tensors.hpp"

namespace heed::test::every_stage {

using namespace placeholders;

/// No pipeline here keeps a pair of this query, or of this key.
constexpr Index empty_row = 7;
constexpr Index masked_key = 9;

inline auto holes() { return Mask(q_index != empty_row && k_index != masked_key); }

auto source(const auto& q, const auto& k) { return Scores(q, k).template max_head_width<64>(); }
auto source(auto& m) { return source(m.q(), m.k()); }

/// An item with padding on every side, and one that is whole.
auto padded(const auto& scores, const Shape& s) {
  return scores.query_lengths(vector_of<Index>({s.queries - 9, s.queries}))
      .key_lengths(vector_of<Index>({s.keys - 5, s.keys}))
      .key_starts(vector_of({7, 0}));
}

constexpr auto by_head_and_distance = [](auto& m) {
  const Index heads = m.shape.heads;
  return padded(source(m), m.shape) | AlibiBias(m.learned("slopes", heads)) |
         RelativeBias(m.learned("relative", heads, 41), 20) | SoftCap(3) |
         BucketedBias(m.learned("buckets", 16, heads), Buckets::one_way, 40) | CausalMask() |
         holes() | m.softmax().sinks(m.learned("sinks", heads)) | Dropout(0.3, 1) | Values(m.v());
};

constexpr auto by_row_and_pair = [](auto& m) {
  const Shape& s = m.shape;
  const auto twice = m.learned("twice", s.keys);
  const auto gates = m.learned("gates", s.heads);
  gates(0) = 0;
  return source(m).scale(1.5) | DenseBias(m.learned("shared", s.queries, s.keys)) |
         DenseBias(m.learned("by key", s.batch, 1, 1, s.keys)) |
         Modify(score * lookup(m.learned("by query", s.heads, s.queries), head, q_index) +
                lookup(twice, k_pos) * lookup(twice, q_pos)) |
         Bias(lookup(m.learned("by pair", 5, 7), q_pos % 5, k_pos % 7)) |
         (SlidingWindow(70) || Mask(lookup(m.learned("in a mask", s.keys), k_pos) > 0.9)) |
         holes() | m.softmax() | Reweight(lookup(gates, head)) | Reweight(0.5) | Values(m.v());
};

constexpr auto operands_and_shaws_tables = [](auto& m) {
  const Shape& s = m.shape;
  const auto positions = AddPositions(m.learned("positions", s.keys + 3, s.width));
  const auto turned = Rope(Pairs::adjacent).width(4);
  const auto q = m.q() | RmsNorm(m.learned("q norm", s.heads, s.width), 1e-3) | positions;
  const auto k = m.k() | turned | RmsNorm(m.learned("k norm", s.width), 0.5) | positions;
  const auto by_item =
      tabulate<float>([](Index b, Index j, Index) { return noise(j, b) / 2; }, s.batch, s.keys, 1);
  return padded(source(q | Rope(Pairs::halves), k), s).key_offset(3) |
         RelativeKeys(m.vectors("keys", s.heads, 9, s.width), 4) | CausalMask() | holes() |
         m.softmax() | Reweight(0.5) | RelativeValues(m.vectors("values", 7, s.value_width), 3) |
         Values(m.v() | turned.width(2).tables(by_item, by_item));
};

/// `chosen` gives the lists of keys. Every kind of table is beside them.
constexpr auto selected = [](auto& m, const Selection& chosen) {
  const Shape& s = m.shape;
  return padded(source(m.q() | Rope(Pairs::halves), m.k() | Rope(Pairs::halves)), s) |
         AlibiBias(m.learned("slopes", s.heads)) |
         DenseBias(m.learned("shared", s.queries, s.keys)) |
         RelativeKeys(m.vectors("keys", s.heads, 9, s.width), 4) | SoftCap(3) | chosen.stage(s) |
         CausalMask() | holes() | m.softmax().sinks(m.learned("sinks", s.heads)) |
         Reweight(lookup(m.learned("gates", s.heads), head)) |
         RelativeValues(m.vectors("values", 7, s.value_width), 3) | Values(m.v());
};

constexpr auto selected_or_window = [](auto& m, const Selection& chosen) {
  return padded(source(m), m.shape) | (chosen.stage(m.shape) || SlidingWindow(20)) | holes() |
         m.softmax() | Values(m.v());
};

constexpr auto pointwise = [](auto& m) {
  return padded(Scores(m.scores()).template max_head_width<64>(), m.shape) | ChunkMask(40) |
         holes() |
         Modify(score * lookup(m.learned("scale")) + lookup(m.learned("one of six", 2, 3), 1, 0)) |
         Sigmoid(lookup(m.learned("shifts", m.shape.heads), head)) | Values(m.v());
};

constexpr auto up_to_weights = [](auto& m) {
  return source(m) | CausalMask() | holes() | m.softmax();
};

}  // namespace heed::test::every_stage
