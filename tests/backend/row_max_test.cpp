#include "backend/row_max.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backend/refusal.hpp"

namespace heed::test {
namespace {

TEST(RowMax, IsEachRowsGreatestScore) { expect_row_max<OnCpu, float>(Softmax()); }

TEST(RowMax, LeavesOutTheSink) {
  expect_row_max<OnCpu, float>(Softmax().sinks(vector_of({50.0F, -1.0F})));
}

TEST_F(Refusal, OfARowMaxThatDoesNotFit) {
  const auto with = [&](const Lse& row_max) {
    return of(Scores(q, k) | Softmax().lse(lse).row_max(row_max) | Values(v), out);
  };
  EXPECT_EQ(with(filled(2, 4, 5)), "accepted");
  EXPECT_THAT(with(filled(2, 4, 6)), testing::HasSubstr("Softmax: row_max has"));
  EXPECT_THAT(with(lse), testing::HasSubstr("overlaps"));
}

}  // namespace
}  // namespace heed::test
