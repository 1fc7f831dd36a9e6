// What heed::authoring allows beyond the built-in stages: any row of a table of vectors.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <heed/heed.hpp>

#include "support/tensors.hpp"

namespace heed::test {
namespace {

class VectorTable : public testing::Test {
 protected:
  /// Entry f of row r is 10 r + f.
  static auto table(Index rows) {
    return named_table("Mine", "table",
                       tabulate<float>([](Index r, Index f) { return 10 * r + f; }, rows, 2));
  }

  static auto tokens(Index count, double entry) {
    return tensor_of<float>(Array({1, 1, count, 2}, entry));
  }
};

TEST_F(VectorTable, AValueTermTakesRowsInAnyOrder) {
  const auto term = authoring::ValueTerm(table(5), (3 * placeholders::k_pos) % 5);
  for (const Index queries : {1, 100}) {  // decode and prefill
    const auto out = tokens(queries, not_a_number);
    run(Scores(tokens(queries, 0), tokens(300, 0)) | Softmax() | term | Values(tokens(300, 1)),
        out);
    Kokkos::fence();
    // Equal weights take each row as often as any other.
    EXPECT_THAT(array_of(out).row(0, 0, queries - 1),
                testing::ElementsAre(testing::DoubleNear(21, 1e-4), testing::DoubleNear(22, 1e-4)));
  }
}

TEST_F(VectorTable, ARowThatMayLeaveTheTableIsRefused) {
  using placeholders::k_pos;
  const auto says = [](const char* words) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
  };
  EXPECT_THAT([] { return authoring::ValueTerm(table(4), k_pos % 5); },
              says("Mine: the row of table may be from 0 to 4, expected 0 to 3"));
  EXPECT_THAT([] { return authoring::query_product(table(4), min(k_pos, 3)); },
              says("to 3, expected 0 to 3; clamp it"));
}

}  // namespace
}  // namespace heed::test
