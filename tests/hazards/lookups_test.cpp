// A kept pair that reads outside a table is refused, wherever it lies.

#include <cmath>
#include <string>

#include "hazards/common.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

/// Of a call with scores of 0, which must write nothing if it is refused.
std::string refusal_with(const auto& stages, Index items, Index heads, Index queries, Index keys) {
  const auto k = constant(0, items, 1, keys, 1);
  const auto out = filled(items, heads, queries, 1);
  const std::string message = refusal_of([&] {
    run(Scores(constant(0, items, heads, queries, 1), k) | stages | Softmax() | Values(k), out);
  });
  if (message != "accepted") {
    EXPECT_THAT(entries_of(out), testing::Each(untouched));
  }
  return message;
}

TEST(Lookups, AreCheckedInsideAWindow) {
  const auto type = constant<int>(1, 300);
  const auto stages =
      Bias(lookup(constant(0, 2), lookup(type, k_pos))) | CausalMask() | SlidingWindow(64);
  EXPECT_EQ(refusal_with(stages, 1, 1, 300, 300), "accepted");
  type(150) = 7;
  EXPECT_THAT(refusal_with(stages, 1, 1, 300, 300),
              AllOf(HasSubstr("lookup reads index 7"), HasSubstr("k_pos 150")));
  EXPECT_EQ(refusal_with(stages, 1, 1, 3, 300), "accepted");  // no window reaches that far
}

TEST(Lookups, AreRefusedJustIfAKeptPairReadsOutside) {
  Random random(3);
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const Index items = random.between(1, 3);
    const Index heads = random.between(1, 4);
    const Index tokens = random.between(1, 70);
    const Index window = random.between(1, tokens);
    const auto rare = [&](auto...) { return random.one_in(12) ? 1 : 0; };
    const auto of_query = tabulate<int>(rare, items, tokens);
    const auto of_key = tabulate<int>(rare, heads, tokens);
    const auto ids = tabulate<int>([&](Index) { return random.between(0, 3); }, tokens);
    bool misreads = false;
    for_each_row({items, heads, tokens, 1}, [&](Index b, Index h, Index i) {
      for (Index j = std::max<Index>(i - window + 1, 0); j <= i; ++j)
        misreads = misreads || (ids(i) == ids(j) && of_query(b, i) + of_key(h, j) > 1);
    });
    const auto index = lookup(of_query, batch, q_pos) + lookup(of_key, head, k_pos);
    const std::string message = refusal_with(Bias(lookup(constant(0, 2), index)) | CausalMask() |
                                                 SlidingWindow(window) | DocumentMask(ids),
                                             items, heads, tokens, tokens);
    EXPECT_EQ(message != "accepted", misreads) << "trial " << trial << ": " << message;
    refused += misreads ? 1 : 0;
  }
  EXPECT_GT(refused, 40);
  EXPECT_LT(refused, 160);
}

struct WithoutBounds {
  KOKKOS_FUNCTION static int value(int i, int j) { return i == 20 && j == 11 ? 2 : 0; }
};

TEST(Lookups, AreCheckedThroughAFunctionWithNoBounds) {
  const auto stages = Bias(lookup(constant(0, 2), call(WithoutBounds{}, q_pos, k_pos)));
  EXPECT_EQ(refusal_with(stages, 1, 2, 20, 20), "accepted");
  EXPECT_THAT(refusal_with(stages, 1, 2, 40, 40), HasSubstr("q_pos 20, k_pos 11"));
}

struct Counted {
  static inline int calls = 0;
  static int value(int, int) { return 0 * ++calls; }
};

TEST(Lookups, AreNotCheckedAgainForEachHead) {
  const auto x = constant(0, 4, 32, 64, 1);
  const auto pipeline =
      Scores(x, x) | Bias(lookup(constant(0, 32, 2), head, call(Counted{}, q_pos, k_pos)));
  detail::checked_problem<true>(pipeline, detail::fuse<float>(pipeline), detail::Absent{});
  EXPECT_GE(Counted::calls, 64 * 64);
  EXPECT_LT(Counted::calls, 4 * 64 * 64);
}

TEST(Lookups, AreCheckedWhereTheScoreIsTheIndex) {
  for (const int queries : {1, 100}) {  // for the decode kernel, and the prefill kernel
    const auto q = constant(1, 2, 2, queries, 1);
    const auto k = constant(0.5, 2, 1, 400, 1);
    const auto out = filled(2, 2, queries, 1);
    const auto table = vector_of({0.F, 1.F});
    const auto pipeline = Scores(q, k) | Modify(2 * score) | Bias(lookup(table, cast<int>(score))) |
                          SlidingWindow(200) | Softmax() | Values(k);
    k(0, 0, 50, 0) = 9;  // masked
    k(1, 0, 290, 0) = 1.25;
    const auto names_the_pair =
        AllOf(HasSubstr("reads index 2"), HasSubstr("batch 1, head 0"), HasSubstr("k_pos 290"));
    EXPECT_THAT(refusal_of([&] { run(pipeline, out); }), names_the_pair);
    EXPECT_THAT(refusal_of([&] { run_reference(pipeline, out); }), names_the_pair);
    EXPECT_THAT(entries_of(out), testing::Each(untouched));
    k(1, 0, 290, 0) = 0.5;
    run(pipeline, out);
    EXPECT_THAT(entries_of(out), testing::Each(testing::DoubleNear(0.5, 1e-6)));
  }
}

TEST(Lookups, AreCheckedWhereTheScoreDecidesWhatIsKept) {
  const auto scores = constant(-1, 1, 1, 50, 50);
  const auto out = filled(1, 1, 50, 50);
  const auto pipeline = Scores(with_grad(scores, filled(1, 1, 50, 50))) | Mask(score > 0) |
                        Bias(lookup(constant(0, 10), k_pos));
  scores(0, 0, 30, 9) = 1;
  EXPECT_EQ(refusal_of([&] { run(pipeline, out); }), "accepted");
  scores(0, 0, 31, 10) = 1;
  EXPECT_THAT(refusal_of([&] { run(pipeline, out); }), HasSubstr("q_pos 31, k_pos 10"));
  EXPECT_THAT(refusal_of([&] { backward(pipeline, out, out); }), HasSubstr("q_pos 31, k_pos 10"));
}

}  // namespace
}  // namespace heed::test
