// K or V of one batch item gives what a copy for each item would, and the sum of their gradients.

#include <cstdint>

#include "hazards/common.hpp"

namespace heed::test {
namespace {

constexpr Index shared_items = 3;

auto repeated(const Tensor<float, Memory>& one) {
  return tabulate<float>([&](Index, Index h, Index j, Index f) { return one(0, h, j, f); },
                         shared_items, one.extent(1), one.extent(2), one.extent(3));
}

Array summed_over_items(const Tensor<float, Memory>& view) {
  const Array all = array_of(view);
  Array sum({1, all.extents()[1], all.extents()[2], all.extents()[3]});
  for_each_row(all.extents(), [&](Index b, Index h, Index j) {
    for (Index f = 0; f < all.extents()[3]; ++f) sum(0, h, j, f) += all(b, h, j, f);
  });
  return sum;
}

struct Trained {
  Tensor<float, Memory> out, d_q, d_k, d_v;
};

template <class Target>
Trained train(const Tensor<float, Memory>& q, const Tensor<float, Memory>& k,
              const Tensor<float, Memory>& v) {
  const auto like = [](const auto& x) {
    return constant(untouched, x.extent(0), x.extent(1), x.extent(2), x.extent(3));
  };
  const Trained result{like(q), like(q), like(k), like(v)};
  const auto pipeline =
      Scores(with_grad(q, result.d_q), with_grad(k, result.d_k) | Rope(Pairs::halves))
          .template max_head_width<64>()
          .cache_lengths(vector_of({40, 25, 33}))
          .key_offset(vector_of({0, 5, 9})) |
      CausalMask() | Softmax().lse(filled(shared_items, 4, q.extent_int(2))) |
      Values(with_grad(v, result.d_v));
  Target::with(1, [&](const auto& back_end) {
    detail::run_on(back_end, pipeline, result.out, nullptr);
    detail::backward_on(back_end, pipeline, result.out, detail::array_of(q), {}, nullptr);
  });
  return result;
}

template <class Target>
void expect_broadcasts() {
  Random random(4);
  const auto k = random_view(random, 1, 2, 40, 16);
  const auto v = random_view(random, 1, 2, 40, 16);
  for (const Index queries : {2, 20}) {  // for the decode kernel, and the prefill kernel
    const auto q = random_view(random, shared_items, 4, queries, 16);
    const Trained copies = train<Target>(q, repeated(k), repeated(v));
    const Trained shared = train<Target>(q, k, v);
    EXPECT_TRUE(same_bits(array_of(shared.out), array_of(copies.out)));
    EXPECT_TRUE(same_bits(array_of(shared.d_q), array_of(copies.d_q)));
    EXPECT_THAT(entries_of(shared.d_k), is_near(summed_over_items(copies.d_k), 1e-5));
    EXPECT_THAT(entries_of(shared.d_v), is_near(summed_over_items(copies.d_v), 1e-5));

    const Trained only_v = train<Target>(q, repeated(k), v);
    EXPECT_TRUE(same_bits(array_of(only_v.d_k), array_of(copies.d_k)));
    EXPECT_TRUE(same_bits(array_of(only_v.d_v), array_of(shared.d_v)));
  }
}

TEST(Broadcast, HoldsOnTheCpu) { expect_broadcasts<OnCpu>(); }
TEST(Broadcast, HoldsOnAGpu) { expect_broadcasts<OnPortable>(); }

/// Random items on one cache, whose rows past the longest are NaN, beside a copy of it for each.
template <class Target>
void expect_bits_of_copies(int trials) {
  using namespace placeholders;
  Random random(6);
  for (int trial = 0; trial < trials; ++trial) {
    const Index items = random.between(2, 9), kv_heads = random.between(1, 2);
    const Index heads = kv_heads * random.between(1, 5), queries = random.between(1, 3);
    const Index width = 8 * random.between(1, 4), page = 16, keys = random.between(1, 1200);
    const Index pages = keys / page + 1;
    const auto pool = tabulate<float8_e4m3>([&](auto...) { return 100 * random.real(); }, pages,
                                            kv_heads, page, width);
    const auto scales = tabulate<float>(
        [&](Index n, Index, Index slot) {
          return n * page + slot < keys ? (2 + random.real()) / 200 : not_a_number;
        },
        pages, kv_heads, page);
    const auto draw = [&](Index usual, Index least, Index most) {
      return tabulate<int>(
          [&](Index) { return random.between(0, 3) > 0 ? usual : random.between(least, most); },
          items);
    };
    const auto lengths = draw(keys, 0, keys);
    const auto offsets = draw(keys - 1, 0, keys);
    const auto q = random_view(random, items, heads, queries, width);
    const auto positions =
        tabulate<int>([](Index b, Index i) { return 7 * b + i; }, items, queries);
    const auto reach = static_cast<int>(random.between(1, 2 * keys));
    const auto attend = [&](Index tables) {
      const auto cache = Paged(Quantized(pool, scales),
                               tabulate<int>([](Index, Index n) { return n; }, tables, pages));
      const auto out = filled(items, heads, queries, width);
      const auto pipeline = Scores(q | Rope(Pairs::halves).positions(positions), cache)
                                .template max_head_width<64>()
                                .key_lengths(lengths)
                                .query_offset(offsets) |
                            Bias(0.01F * k_pos * (batch - head)) |
                            Mask(q_pos - k_pos < reach + 50 * batch) | Softmax() | Values(cache);
      const Launches launches = launches_of([&] {
        Target::with(trial % 3, [&](const auto& back_end) {
          detail::run_on(back_end, pipeline, out, nullptr);
        });
      });
      EXPECT_TRUE(ran(launches, Kernel::decode));
      return array_of(out);
    };
    ASSERT_TRUE(same_bits(attend(1), attend(items))) << "trial " << trial;
  }
}

TEST(Broadcast, KeepsEachItemsLengthAndPositionsInDecode) {
  expect_bits_of_copies<OnCpu>(60);
  expect_bits_of_copies<OnPortable>(3);
}

TEST(Broadcast, TakesThePositionsOfTheOneItem) {
  Random random(8);
  const auto q = random_view(random, shared_items, 1, 2, 4);
  const auto k = random_view(random, 1, 1, 5, 4);
  const auto attend = [&](Index items) {
    const auto positions = tabulate<int>([](Index, Index j) { return 3 * j; }, items, 5);
    const auto scores = filled(shared_items, 1, 2, 5);
    run(Scores(q, k | Rope(Pairs::halves).positions(positions)), scores);
    return array_of(scores);
  };
  EXPECT_TRUE(same_bits(attend(1), attend(shared_items)));
}

TEST(Broadcast, DoesNotMistakePackedKeysForSharedOnes) {
  const auto x = constant(1, 1, 1, 4, 2);
  const auto scores = Scores(x, x).ragged(vector_of({0, 2, 4}));
  EXPECT_THAT(refusal_of([&] { run(scores, filled(1, 1, 4, 4)); }),
              HasSubstr("an item for each start"));
  EXPECT_EQ(refusal_of([&] { run(scores.cache_lengths(vector_of({4, 3})), filled(1, 1, 4, 4)); }),
            "accepted");
}

TEST(Broadcast, HoldsForPagesAndScales) {
  // The scores are equal, so each item gets the mean of its values: 2 * (1, 2, 3, 4).
  const auto rows = [](Index page, Index, Index slot, Index) { return 3 - 2 * page + slot; };
  const auto pages = tabulate<int>([](Index, Index n) { return 1 - n; }, 1, 2);
  const auto v =
      Paged(Quantized(tabulate<std::int8_t>(rows, 2, 1, 2, 1), constant(2, 2, 1, 2)), pages);
  const auto k = Quantized(constant<std::int8_t>(1, 1, 1, 4, 1), constant(1, 1, 1, 4));
  const auto out = filled(3, 1, 1, 1);
  run(Scores(constant(1, 3, 1, 1, 1), k).cache_lengths(vector_of({1, 4, 3})) | Softmax() |
          Values(v),
      out);
  EXPECT_THAT(entries_of(out), is_near(Array({3, 1, 1, 1}, {2, 5, 4}), 1e-6));
}

}  // namespace
}  // namespace heed::test
