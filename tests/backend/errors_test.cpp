// Each mistake of value: its message, and that nothing is written.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <heed/heed.hpp>
#include <limits>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>

#include "backend/refusal.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

static_assert(std::is_base_of_v<std::invalid_argument, Error>);

constexpr std::int64_t last_position = std::numeric_limits<std::int32_t>::max();

TEST_F(Refusal, SparesSoundOperands) { EXPECT_EQ(of_operands(), "accepted"); }

TEST_F(Refusal, OfKeysThatDoNotMatchTheQueries) {
  k = filled(2, 2, 6, 9);
  EXPECT_EQ(of_operands(),
            "heed: Scores: k has shape (2, 2, 6, 9), expected (2, 2, 6, 8): the batch and the head "
            "width of q");
  k = filled(3, 2, 6, 8);
  EXPECT_EQ(of_operands(),
            "heed: Scores: k has shape (3, 2, 6, 8), expected (2, 2, 6, 8): the batch and the head "
            "width of q");
  k = filled(2, 3, 6, 8);
  EXPECT_EQ(of_operands(), "heed: Scores: k has 3 heads, expected a divisor of the 4 query heads");
  k = filled(2, 0, 6, 8);
  EXPECT_EQ(of_operands(), "heed: Scores: k has 0 heads, expected a divisor of the 4 query heads");
}

TEST_F(Refusal, OfValuesThatDoNotMatchTheKeys) {
  v = filled(2, 2, 7, 3);
  EXPECT_EQ(of_operands(),
            "heed: Values: v has shape (2, 2, 7, 3), expected (2, 2, 6, 3): the batch, heads and "
            "keys of k");
  v = filled(2, 4, 6, 3);
  EXPECT_EQ(of_operands(),
            "heed: Values: v has shape (2, 4, 6, 3), expected (2, 2, 6, 3): the batch, heads and "
            "keys of k");
}

TEST_F(Refusal, OfValuesThatDoNotMatchGivenScores) {
  const auto scores = Scores(filled(2, 4, 5, 6));
  v = filled(3, 2, 6, 3);
  EXPECT_EQ(of(scores),
            "heed: Values: v has shape (3, 2, 6, 3), expected (2, 2, 6, 3): the batch and keys of "
            "the scores");
  v = filled(2, 3, 6, 3);
  EXPECT_EQ(of(scores), "heed: Values: v has 3 heads, expected a divisor of the 4 query heads");
}

TEST_F(Refusal, OfAnOutputOfTheWrongShape) {
  EXPECT_EQ(of(Scores(q, k), out),
            "heed: run: out has shape (2, 4, 5, 3), expected (2, 4, 5, 6): with no Values stage, a "
            "row for each query and a column for each key");
  EXPECT_EQ(of(Scores(filled(5, 6)), filled(6, 5)),
            "heed: run: out has shape (6, 5), expected (5, 6): with no Values stage, a row for "
            "each query and a column for each key");
  out = filled(2, 4, 5, 8);
  EXPECT_EQ(of_operands(),
            "heed: run: out has shape (2, 4, 5, 8), expected (2, 4, 5, 3): a row for each query, "
            "with the width of v");
}

TEST_F(Refusal, OfLseOfTheWrongShape) {
  lse = filled(2, 5, 4);
  EXPECT_EQ(of_operands(),
            "heed: Softmax: lse has shape (2, 5, 4), expected (2, 4, 5): an entry for each query");
}

TEST_F(Refusal, OfExtentsBeyondTheLimits) {
  v = filled(2, 2, 6, 1025);
  EXPECT_EQ(of_operands(), "heed: Values: v has head width 1025, expected at most 1024");
  q = filled(2, 4, 5, 1025);
  k = filled(2, 2, 6, 1025);
  EXPECT_EQ(of_operands(), "heed: Scores: q has head width 1025, expected at most 1024");
  q = filled(2, 4, 5, 0);
  k = filled(2, 2, last_position + 1, 0);
  EXPECT_EQ(of_operands(),
            "heed: Scores: there are 2 batch items, 4 heads, 5 queries and 2147483648 keys, "
            "expected fewer than 2^31 of each");
}

TEST_F(Refusal, OfAScaleThatIsNotFinite) {
  const auto with_scale = [&](double scale) {
    return refusal_of([&] { std::ignore = Scores(q, k).scale(scale); });
  };
  EXPECT_EQ(
      with_scale(not_a_number),
      "heed: Scores: scale is nan, expected a number that is finite in the accumulation type");
  EXPECT_EQ(
      with_scale(-1e39),
      "heed: Scores: scale is -1e+39, expected a number that is finite in the accumulation type");
  EXPECT_EQ(with_scale(0), "accepted");
}

TEST_F(Refusal, OfLengthsOutOfRange) {
  const auto scores = Scores(q, k);
  EXPECT_EQ(of(scores.lengths(vector_of({5, 5, 5}))),
            "heed: Scores: lengths has shape (3), expected (2): an entry for each batch item");
  EXPECT_EQ(of(scores.lengths(vector_of({5, 6}))),
            "heed: Scores: lengths is 6 for batch item 1, expected 0 to 5, the number of queries");
  EXPECT_EQ(
      of(scores.cache_lengths(vector_of({7, 6}))),
      "heed: Scores: cache_lengths is 7 for batch item 0, expected 0 to 6, the number of keys");
  EXPECT_EQ(of(scores.key_starts(vector_of({0, 7}))),
            "heed: Scores: key_starts is 7 for batch item 1, expected 0 to 6, the number of keys");
  EXPECT_EQ(
      of(scores.query_lengths(vector_of({0, -1}))),
      "heed: Scores: query_lengths is -1 for batch item 1, expected 0 to 5, the number of queries");
  EXPECT_EQ(of(scores.key_lengths(vector_of({std::int64_t{1} << 32, std::int64_t{1}}))),
            "heed: Scores: key_lengths is 4294967296 for batch item 0, expected 0 to 6, the number "
            "of keys");
}

TEST_F(Refusal, OfPositionsFromTwoToThe31) {
  const auto scores = Scores(q, k);
  EXPECT_EQ(of(scores.query_offset(last_position - 4)), "accepted");
  EXPECT_EQ(of(scores.query_offset(last_position - 3)),
            "heed: Scores: query_offset is 2147483644 for batch item 0, which has 5 rows, expected "
            "every position to be below 2^31 in size");
  EXPECT_EQ(of(scores.query_offset(-last_position - 1)),
            "heed: Scores: query_offset is -2147483648 for batch item 0, which has 5 rows, "
            "expected every position to be below 2^31 in size");
  EXPECT_EQ(of(scores.key_offset(vector_of({std::int64_t{0}, last_position - 4}))),
            "heed: Scores: key_offset is 2147483643 for batch item 1, which has 6 rows, expected "
            "every position to be below 2^31 in size");
  EXPECT_THAT(of(scores.key_offset(vector_of({INT64_MAX, INT64_MIN}))),
              testing::StartsWith("heed: Scores: key_offset is 9223372036854775807 "));
}

TEST_F(Refusal, OfAnOutputThatOverlapsAnInput) {
  const auto at = [](float* data) { return Tensor<float, Memory>(data, 2, 4, 5, 3); };
  const auto buffer = filled(1000);
  q = Tensor<float, Memory>(buffer.data(), 2, 4, 5, 8);
  out = at(buffer.data() + q.size());
  EXPECT_EQ(of_operands(), "accepted");
  out = at(buffer.data() + q.size() - 1);
  EXPECT_EQ(of_operands(), "heed: run: out overlaps q of Scores, expected separate memory");
  out = at(k.data());
  EXPECT_EQ(of_operands(), "heed: run: out overlaps k of Scores, expected separate memory");
  out = filled(2, 4, 5, 3);
  v = Tensor<float, Memory>(out.data() + 1, 2, 2, 6, 3);
  EXPECT_EQ(of_operands(), "heed: run: out overlaps v of Values, expected separate memory");

  const auto scores = filled(5, 6);
  EXPECT_EQ(of(Scores(scores), scores),
            "heed: run: out overlaps the scores of Scores, expected separate memory");
}

TEST_F(Refusal, OfAnOutputThatOverlapsATable) {
  EXPECT_EQ(of_stage(AlibiBias(decltype(filled(4))(out.data() + 9, 4))),
            "heed: run: out overlaps slopes of AlibiBias, expected separate memory");
}

TEST_F(Refusal, OfLseThatOverlapsAnotherOperand) {
  lse = Lse(q.data(), 2, 4, 5);
  EXPECT_EQ(of_operands(), "heed: Softmax: lse overlaps q of Scores, expected separate memory");
  lse = Lse(out.data(), 2, 4, 5);
  EXPECT_EQ(of_operands(), "heed: run: out overlaps lse of Softmax, expected separate memory");
}

TEST_F(Refusal, OfAnOutputThatOverlapsItself) {
  const Strided<float>::View rows(out.data(), Kokkos::LayoutStride(2, 60, 4, 15, 5, 2, 3, 1));
  const Strided<float, 3>::View heads(lse.data(), Kokkos::LayoutStride(2, 20, 4, 0, 5, 1));
  const auto pipeline = Scores(q, k) | Softmax().lse(heads) | Values(v);
  EXPECT_EQ(of(pipeline, rows),
            "heed: run: out overlaps itself, expected strides that keep its entries apart");
  EXPECT_EQ(of(pipeline, Strided<float>(array_of(out)).view()),
            "heed: Softmax: lse overlaps itself, expected strides that keep its entries apart");
}

TEST_F(Refusal, OfARelativeBiasThatDoesNotFit) {
  const auto with_max_dist = [](std::int64_t max_dist) {
    return refusal_of([&] { std::ignore = RelativeBias(filled(5), max_dist); });
  };
  EXPECT_EQ(with_max_dist(-1), "heed: RelativeBias: max_dist is -1, expected 0 to 2^30 - 1");
  EXPECT_EQ(with_max_dist((std::int64_t{1} << 32) + 2),
            "heed: RelativeBias: max_dist is 4294967298, expected 0 to 2^30 - 1");
  EXPECT_EQ(with_max_dist(3),
            "heed: RelativeBias: table has length 5, expected 2 * max_dist + 1 = 7 for max_dist 3");
  EXPECT_EQ(of_stage(RelativeBias(filled(2, 5), 2)),
            "heed: RelativeBias: table has shape (2, 5), expected (4, 5): one for each head");
}

TEST_F(Refusal, OfSlopesThatDoNotMatchTheHeads) {
  EXPECT_EQ(of_stage(AlibiBias(filled(2))),
            "heed: AlibiBias: slopes has shape (2), expected (4): one for each head");
  EXPECT_EQ(of_stage(AlibiBias(filled(5))),
            "heed: AlibiBias: slopes has shape (5), expected (4): one for each head");
  EXPECT_EQ(refusal_of([] { std::ignore = alibi_slopes(-1); }),
            "heed: alibi_slopes: heads is -1, expected at least 0");
}

TEST_F(Refusal, OfAnEmptyWindow) {
  EXPECT_EQ(refusal_of([] { std::ignore = SlidingWindow(0); }),
            "heed: SlidingWindow: size is 0, expected at least 1");
}

TEST_F(Refusal, OfACapThatIsNotPositiveAndFinite) {
  EXPECT_EQ(refusal_of([] { std::ignore = SoftCap(0); }),
            "heed: SoftCap: cap is 0.0, expected a positive, finite float");
  for (const double cap : {-1.0, 1e-60, infinity, not_a_number})
    EXPECT_THAT(refusal_of([&] { std::ignore = SoftCap(cap); }),
                testing::StartsWith("heed: SoftCap: cap is "));
}

TEST_F(Refusal, OfDocumentIdsThatDoNotCoverTheTokens) {
  EXPECT_EQ(of_stage(DocumentMask(filled<int>(2, 6))), "accepted");
  EXPECT_EQ(of_stage(DocumentMask(filled<int>(2, 5))),
            "heed: DocumentMask: lookup reads index 5 on axis 1 of ids, expected one within its "
            "shape (2, 5), at batch 0, head 0, q_pos 1, k_pos 5");
  EXPECT_EQ(of_stage(DocumentMask(filled<int>(3, 6))),
            "heed: DocumentMask: ids has shape (3, 6), expected (2, 6): one for each batch item");
  EXPECT_EQ(of_stage(DocumentMask(filled<int>(6), filled<int>(6))),
            "heed: DocumentMask: q_ids has shape (6), expected (5): one for each query");
  EXPECT_EQ(of_stage(DocumentMask(filled<int>(5), filled<int>(5))),
            "heed: DocumentMask: k_ids has shape (5), expected (6): one for each key");
}

TEST_F(Refusal, OfALookupThatLeavesItsTableOnAKeptPair) {
  // The distances run from -4 to 5.
  const auto kept_from = [&](int nearest, Index length) {
    return of_stage(Bias(lookup(filled(length), q_pos - k_pos)) | Mask(q_pos - k_pos >= nearest));
  };
  EXPECT_EQ(kept_from(0, 6), "accepted");
  EXPECT_EQ(kept_from(-1, 6),
            "heed: Bias: lookup reads index -1 on axis 0 of table, expected one within its shape "
            "(6), at batch 0, head 0, q_pos 4, k_pos 5");
  EXPECT_EQ(kept_from(0, 5),
            "heed: Bias: lookup reads index 5 on axis 0 of table, expected one within its shape "
            "(5), at batch 0, head 0, q_pos 5, k_pos 0");
  EXPECT_EQ(kept_from(0, 0),
            "heed: Bias: lookup reads index 1 on axis 0 of table, expected one within its shape "
            "(0), at batch 0, head 0, q_pos 1, k_pos 0");
  EXPECT_EQ(kept_from(6, 0), "accepted");
}

TEST_F(Refusal, SparesALookupThatIsNotUsedOrOnlyLooselyBounded) {
  const auto table = filled(3);
  EXPECT_EQ(of_stage(Bias(where(k_pos < 3, lookup(table, k_pos), 0) +
                          lookup(table, k_pos - k_pos / 3 * 3)) |
                     Mask(k_pos >= 3 || lookup(table, k_pos) > 0)),
            "accepted");
}

TEST_F(Refusal, SparesALookupWhereNoLaterStageUsesItsScore) {
  const auto back_to = [&](int nearest) {
    const auto wanted = q_pos - k_pos >= nearest;
    return of_stage(Bias(lookup(filled(6), q_pos - k_pos)) | Modify(where(wanted, score, 0)) |
                    Mask(!wanted || score > 0));
  };
  EXPECT_EQ(back_to(0), "accepted");
  EXPECT_EQ(back_to(-1),
            "heed: Bias: lookup reads index -1 on axis 0 of table, expected one within its shape "
            "(6), at batch 0, head 0, q_pos 4, k_pos 5");
}

TEST_F(Refusal, OfArithmeticThatMayWrap) {
  const auto at = [&](std::int64_t offset, const auto& stage) {
    return of(Scores(q, k).query_offset(offset) | stage);
  };
  EXPECT_EQ(at(46336, Bias(q_pos * q_pos)), "accepted");
  EXPECT_EQ(at(46337, Bias(q_pos * q_pos)),
            "heed: Bias: q_pos * q_pos may not fit in 32 bits on these inputs, expected no "
            "overflow; widen an operand with cast<std::int64_t>, or clamp it");

  const auto cube = Mask(cast<std::int64_t>(q_pos) * q_pos * q_pos > k_pos);
  EXPECT_EQ(at(2'000'000, cube), "accepted");
  EXPECT_EQ(at(3'000'000, cube),
            "heed: Mask: q_pos * q_pos * q_pos may not fit in 64 bits on these inputs, expected no "
            "overflow; clamp an operand, or use floating point");
}

TEST_F(Refusal, ComesFromTheReferenceAndTheOneCallFunctionsToo) {
  EXPECT_EQ(refusal_of([&] { run_reference(Scores(q, k), out); }), of(Scores(q, k), out));
  EXPECT_EQ(refusal_of([&] { std::ignore = alibi_attention(q, k, v, filled(3)); }),
            of_stage(AlibiBias(filled(3))));
  EXPECT_EQ(
      refusal_of([] { std::ignore = relative_position_attention(filled(3, 3), filled(4), 1); }),
      "heed: RelativeBias: table has length 4, expected 2 * max_dist + 1 = 3 for max_dist 1");
}

}  // namespace
}  // namespace heed::test
