// What only the emulator can show of the prefill kernel: bank conflicts, and its rare paths.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "emulator/causal.hpp"

namespace heed::test::emulator {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

template <class Gpu, class T, int HeadDim>
void expect_no_conflicts() {
  const Layout left{.order = {0, 1, 2, 3}};
  for (const Layout& layout : {Layout{}, left}) {
    BankCount count;
    const Causal<T, HeadDim> causal(layout);
    EXPECT_TRUE(causal.template is_right<Gpu>({.banks = &count}));
    // PortableMma has some as it loads Q, once, and none on K and V.
    const std::int64_t once =
        std::same_as<Gpu, OtherGpu> ? causal.template conflicts_of_queries<Gpu>() : 0;
    EXPECT_GT(count.accesses, 100);
    EXPECT_EQ(count.conflicts, once) << "width " << HeadDim << ", layout " << layout;
  }
}

template <class Gpu, class T>
void expect_no_conflicts() {
  expect_no_conflicts<Gpu, T, 64>();
  expect_no_conflicts<Gpu, T, 128>();
  expect_no_conflicts<Gpu, T, 256>();
}

TEST(Kernel, HasNoBankConflictsOnNvidia) { expect_no_conflicts<Nvidia, float16>(); }
TEST(Kernel, HasNoBankConflictsOnHopper) {
  expect_no_conflicts<Hopper, float16, 64>();
  expect_no_conflicts<Hopper, float16, 128>();
}
TEST(Kernel, HasNoBankConflictsOnAmd) { expect_no_conflicts<Amd, float16>(); }
TEST(Kernel, HasNoBankConflictsOnTilesWithPortableMma) { expect_no_conflicts<OtherGpu, float>(); }

/// Checks a variant against the reference, on long rows and with its score not erased.
template <class Gpu, int HeadDim>
void expect_right(const auto& variant, Index queries, Index keys, double spread = 1,
                  Kernel kernel = Kernel::prefill) {
  Random random(3);
  const auto draw = [&](Index rows, double size) {
    return tensor_of<float16>(random.array({1, 1, rows, 8}, format_of<float16>, size));
  };
  const auto pipeline =
      Scores(draw(queries, spread), draw(keys, spread)).template max_head_width<HeadDim>() |
      variant | Softmax() | Values(draw(keys, 1));
  const auto out = tensor_of<float>(Array({1, 1, queries, 8}, not_a_number));
  const auto expected = tensor_of<double>(Array({1, 1, queries, 8}));
  const Launches launches =
      launches_of([&] { emulate<Gpu, false>(pipeline, out, {Order::shuffled}); });
  EXPECT_TRUE(ran(launches, kernel, mma_on(gpu_name<Gpu>, kernel)));
  run_reference(pipeline, expected);
  EXPECT_THAT(array_of(out).values(),
              testing::Pointwise(testing::DoubleNear(2e-3), array_of(expected).values()));
}

TEST(Kernel, TabulatesFunctionsOfDistanceAsFarAsScratchHasRows) {
  using namespace placeholders;
  const auto variant = RelativeBias(tabulate<float>(noise, 1, 301), 150) | SoftCap(3) |
                       Bias(cos(0.1 * (q_pos - k_pos))) | AlibiBias(vector_of({0.01F}));
  expect_right<Hopper, 128>(variant, 150, 530);
  expect_right<Amd, 64>(variant, 150, 130);
  expect_right<OtherGpu, 1024>(variant, 11, 30);
}

TEST(Kernel, FindsTheKeptTilesAmongLongGaps) {
  using namespace placeholders;
  // Gaps of some tiles, of 32 tiles, and of more than 32 times that.
  for (const auto& [period, keys] : {std::pair(1'100, 7'000), {3'100, 13'000}, {102'500, 103'000}})
    expect_right<Hopper, 64>(Mask(k_pos % period < 3), 65, keys);
  // Their tiles are a third as long, and AMD's wavefront has two lanes for each vote.
  expect_right<Nvidia, 64>(Mask(k_pos % 35'000 < 3), 65, 36'000);
  expect_right<Amd, 64>(Mask(k_pos % 35'000 < 3), 65, 36'000);
  expect_right<Hopper, 64>(Mask(k_pos % 37'000 < 3), 2, 80'000, 1, Kernel::decode);
}

TEST(Kernel, WeighsScoresOfAnySizeWhenTheSoftmaxScalesThem) {
  for (const double spread : {4, 40, 20'000})
    expect_right<Hopper, 64>(CausalMask(), 70, 300, spread);
}

// A task is a head. The first team takes 69 of them, and goes back after each 32.
TEST(Kernel, ReturnsToTheTasksThatNeedARetryAmongMany) {
  constexpr Extents extents{1, 70, 9, 8};
  const auto zeros = tensor_of<bfloat16>(Array(extents));
  Array v = Random(4).array(extents, format_of<bfloat16>);
  const auto result = [&] {
    const auto out = tensor_of<float>(Array(extents, not_a_number));
    prefill<Hopper>(Scores(zeros, zeros).max_head_width<64>() | CausalMask() | Softmax() |
                        Values(tensor_of<bfloat16>(v)),
                    out);
    return array_of(out);
  };
  Array expected = result();
  // The earlier rows mask the infinity, and need a retry.
  for (const int head : {0, 1, 32, 33, 40, 69})
    v(0, head, 8, 3) = expected(0, head, 8, 3) = infinity;
  // The sums of these overflow, and need a second retry.
  const std::initializer_list<int> huge_heads{1, 2, 31, 64, 65};
  for (const int head : huge_heads)
    for (Index j = 0; j < 9; ++j) std::ranges::fill(v.row(0, head, j), 0x1p127);
  Array found = result();
  for (const int head : huge_heads) {
    for (Index i = 0; i < 9; ++i) {
      EXPECT_THAT(found.row(0, head, i), testing::Each(testing::DoubleNear(0x1p127, 0x1p105)))
          << "head " << head;
      std::ranges::copy(found.row(0, head, i), expected.row(0, head, i).begin());
    }
  }
  EXPECT_TRUE(same_bits(found, expected));
}

TEST(Kernel, StaysWithinItsOperandsOnSettingsThatItReports) {
  Random random(2);
  const auto x = tensor_of<float16>(random.array({3, 1, 20, 8}, format_of<float16>));
  const auto result = [&](const auto& lengths, const auto& offsets) {
    const auto out = tensor_of<float>(Array({3, 1, 20, 8}, not_a_number));
    const auto source = Scores(x, x).max_head_width<64>().lengths(lengths).key_offset(offsets);
    emulate<Nvidia>(source | CausalMask() | Softmax() | Values(x), out);
    return array_of(out);
  };
  const Array faulty = result(vector_of({1L << 40, -5L, 20L}), vector_of({0L, 0L, 1L << 50}));
  EXPECT_THROW(check_faults(), Error);
  EXPECT_TRUE(same_bits(faulty, result(vector_of({20L, 0L, 20L}), vector_of({0L, 0L, 0L}))));
}

TEST(Kernel, DealsOutEveryRowOnceAndLongRowsFirst) {
  detail::Problem problem;
  problem.q = problem.k = {.extent = {70'000, 3, 300, 64}, .rank = 4};
  detail::complete_shape(problem);
  const std::int64_t tasks = gpu::task_count(problem, 128);
  std::vector<int> rows(70'000UL * 3);
  for (std::int64_t index = 0; index < tasks; ++index) {
    const detail::Region pairs = gpu::task_of(problem, 128, index).pairs;
    int& done = rows.at(pairs.batches.begin * 3 + pairs.heads.begin);
    ASSERT_EQ(pairs.queries.end, 300 - done);
    done += static_cast<int>(pairs.queries.size());
  }
  EXPECT_THAT(rows, testing::Each(300));
}

TEST(Kernel, IsCompiledForOneHeadDimIfTheTypeNamesIt) {
  const Tensor<float, Kokkos::HostSpace> any("any", 1, 1, 1, 80);
  const Kokkos::View<float*** [80], Kokkos::HostSpace> fixed("fixed", 1, 1, 1);
  const auto named = [](const auto& scores, const auto& v) {
    return detail::head_dim_limit<decltype(scores | Softmax() | Values(v))>();
  };
  EXPECT_EQ(named(Scores(any, any), any), 0);
  EXPECT_EQ(named(Scores(fixed, fixed), any), 0);
  EXPECT_EQ(named(Scores(fixed, fixed), fixed), 80);
  EXPECT_EQ(named(Scores(any, any).max_head_width<96>(), any), 96);
  const Kokkos::View<float**, Kokkos::HostSpace> out("out", 1, 1);
  EXPECT_THAT([&] { run(Scores(any, any).max_head_width<64>(), out); },
              ThrowsMessage<Error>(HasSubstr("q has head width 80, expected at most 64")));
}

}  // namespace
}  // namespace heed::test::emulator
