// What the laws leave out of SelectedKeys: its errors, and lists that are odd or long.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <set>

#include "backend/refusal.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace {

using testing::HasSubstr;

auto lists_of_zeros(Index batch, Index heads, Index queries) {
  return tabulate<int>([](auto...) { return 0; }, batch, heads, queries, 2);
}

TEST_F(Refusal, OfAListThatNamesABlockPastTheKeys) {
  const auto indices = lists_of_zeros(2, 2, 5);
  indices(1, 0, 3, 1) = 5;
  EXPECT_EQ(of_stage(SelectedKeys(indices)), "accepted");
  indices(1, 0, 3, 1) = 6;
  EXPECT_EQ(of_stage(SelectedKeys(indices)),
            "heed: SelectedKeys: indices has 6 at batch 1, head 0, query 3, expected less than 6, "
            "as there are 6 keys");
  indices(1, 0, 3, 1) = 1;
  EXPECT_EQ(of_stage(SelectedKeys(indices, 4)), "accepted") << "the last block may be short";
  indices(1, 0, 3, 1) = 2;
  EXPECT_THAT(of_stage(SelectedKeys(indices, 4)), HasSubstr("6 keys in blocks of 4"));
  EXPECT_EQ(of(Scores(q, k).lengths(vector_of({5, 3})) | SelectedKeys(indices, 4)), "accepted")
      << "that query is padding";
}

TEST_F(Refusal, OfListsOfTheWrongShape) {
  EXPECT_EQ(of_stage(SelectedKeys(lists_of_zeros(1, 1, 1))), "accepted");
  for (const auto& indices :
       {lists_of_zeros(3, 2, 5), lists_of_zeros(2, 3, 5), lists_of_zeros(2, 4, 4)})
    EXPECT_THAT(of_stage(SelectedKeys(indices)), HasSubstr("SelectedKeys: indices has"));
  for (const Index block : {Index{0}, Index{-1}, Index{1} << 31}) {
    EXPECT_THAT(refusal_of([&] { std::ignore = SelectedKeys(lists_of_zeros(2, 2, 5), block); }),
                HasSubstr("SelectedKeys: block is"));
  }
}

TEST_F(Refusal, OfALookUpAtAListedKeyAndNoOther) {
  using namespace placeholders;
  const auto near = Bias(lookup(filled(3), k_pos));
  const auto indices = lists_of_zeros(2, 2, 5);
  const auto listed = [&](Index block) { return of_stage(near | SelectedKeys(indices, block)); };
  const auto unlisted = [&] { return of_stage(near | !SelectedKeys(indices, 3)); };
  EXPECT_EQ(listed(3), "accepted");
  EXPECT_THAT(listed(4), HasSubstr("reads index 3"));
  EXPECT_THAT(unlisted(), HasSubstr("reads index"));
  indices(1, 0, 2, 1) = 4;
  EXPECT_THAT(listed(1), HasSubstr("at batch 1, head 1, q_pos 3, k_pos 4"));
  Kokkos::deep_copy(indices, 1);
  EXPECT_EQ(unlisted(), "accepted");
}

struct Chosen {
  Index heads, queries, keys, length, block;
};

/// Random lists for one KV head, against a sum over the set of keys that each names.
void expect_only_named_keys(const Chosen& chosen) {
  const auto [heads, queries, keys, length, block] = chosen;
  Random random(keys);
  const Array q = random.array({1, heads, queries, 4}, float_format);
  const Array k = random.array({1, 1, keys, 4}, float_format);
  const auto indices =
      tabulate<int>([&](auto...) { return random.between(-1, (chosen.keys - 1) / chosen.block); },
                    1, 1, queries, length);
  const auto attend = [q = tensor_of<float>(q), k = tensor_of<float>(k), &chosen](const auto& lists,
                                                                                  int threads) {
    const auto out = filled(1, chosen.heads, chosen.queries, 4);
    const auto lse = filled(1, chosen.heads, chosen.queries);
    const auto pipeline =
        Scores(q, k) | SelectedKeys(lists, chosen.block) | Softmax().lse(lse) | Values(k);
    const auto host = host_instance(threads);
    EXPECT_TRUE(ran(launches_of([&] { run(host, pipeline, out); }), Kernel::gather));
    host.fence();
    return array_of(out);
  };
  const Array out = attend(indices, 1);

  for_each_row(q.extents(), [&](Index, Index h, Index i) {
    std::set<Index> named;
    for (Index n = 0; n < chosen.length; ++n) {
      const Index first = indices(0, 0, i, n) * chosen.block;
      for (Index j = first; 0 <= j && j < std::min(first + chosen.block, chosen.keys); ++j)
        named.insert(j);
    }
    double total = 0;
    double sum = 0;
    for (const Index j : named) {
      double product = 0;
      for (Index d = 0; d < 4; ++d) product += q(0, h, i, d) * k(0, 0, j, d);
      total += std::exp(product / 2);
      sum += std::exp(product / 2) * k(0, 0, j, 3);
    }
    EXPECT_NEAR(out(0, h, i, 3), named.empty() ? 0 : sum / total, 1e-5) << h << ", " << i;
  });

  const auto twice_reversed = tabulate<int>(
      [&](Index, Index, Index i, Index n) { return indices(0, 0, i, chosen.length - 1 - n / 2); },
      1, 1, queries, 2 * length);
  EXPECT_TRUE(same_bits(attend(twice_reversed, 3), out));
}

TEST(SelectedKeys, ReadACacheWithOneScale) {
  Random random(1);
  const auto q = tensor_of<float>(random.array({2, 4, 3, 4}, float_format));
  const auto entries =
      tabulate<std::int8_t>([&](auto...) { return 99 * random.real(); }, 1, 2, 70, 4);
  const auto widened =
      tabulate<float>([&](auto... at) { return entries(at...) / 64.0; }, 1, 2, 70, 4);
  const auto indices = tabulate<int>([&](auto...) { return random.between(0, 69); }, 2, 2, 3, 9);
  const auto attend = [&](const auto& cache) {
    const auto out = filled(2, 4, 3, 4);
    run(host_instance(2),
        Scores(q, cache) | SelectedKeys(indices) | Softmax().lse(filled(2, 4, 3)) | Values(cache),
        out);
    Kokkos::fence();
    return array_of(out);
  };
  EXPECT_TRUE(same_bits(attend(Quantized(entries, 1 / 64.0)), attend(widened)));
  EXPECT_THAT(refusal_of([&] { attend(Quantized(entries, Kokkos::View<float, Memory>())); }),
              HasSubstr("has 0 scales"));
}

TEST(SelectedKeys, KeepWhatIsNamedInAnyOrder) {
  for (const Chosen& chosen : {Chosen{3, 5, 20, 0, 1},
                               {130, 3, 200, 70, 1},
                               {2, 2, 300'000, 3000, 1},
                               {1, 150, 1000, 3, 64},
                               {16, 4, 50, 2, 1000}}) {
    SCOPED_TRACE(std::to_string(chosen.keys) + " keys");
    expect_only_named_keys(chosen);
  }
}

}  // namespace
}  // namespace heed::test
