// Time and workspace follow the call, and not the size of a table that it barely reads.

#include <cstddef>

#include "hazards/common.hpp"

namespace heed::test {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

TEST(Footprint, OfAddPositionsFollowsTheTokens) {
  // With scores of 0 and one key for each query, a value's gradient is the output's.
  constexpr Index heads = 32;
  constexpr Index tokens = 16;
  Random random(5);
  const auto zeros = constant(0, 3, heads, tokens, 4);
  const auto d_out = random_view(random, 3, heads, tokens, 4);
  const auto d_table = filled(1 << 16, 4);
  const auto offsets = vector_of({60'000, 10, 5});
  const auto positions = AddPositions(with_grad(constant(0, 1 << 16, 4), d_table));
  const auto pipeline = Scores(zeros, zeros).key_offset(offsets) | SlidingWindow(1) |
                        Softmax().lse(constant(0, 3, heads, tokens)) | Values(zeros | positions);
  Workspace workspace;
  backward(pipeline, constant(0, 3, heads, tokens, 4), d_out, workspace);
  EXPECT_LT(workspace.bytes(), mebibyte / 4);

  Array expected({1 << 16, 4, 1, 1});
  for_each_row({3, heads, tokens, 1}, [&](Index b, Index h, Index j) {
    for (Index f = 0; f < 4; ++f) expected(offsets(b) + j, f, 0) += d_out(b, h, j, f);
  });
  EXPECT_THAT(entries_of(d_table), is_near(expected, 1e-5));
}

/// The results and gradients of every stage that has a table by distance. Its tables reach as far
/// as `reach`, and agree with those of any other reach.
struct ByDistance {
  static constexpr Index tokens = 16;

  template <class Target>
  ByDistance(Index far, Target) : reach(far) {
    Random random(6);
    const auto x = random_view(random, 2, 8, tokens, 4);
    const auto entry = [&](Index row, auto... f) { return noise(row - reach, f...); };
    const auto vectors = tabulate<float>(entry, 2 * reach + 1, 4);
    const auto pipeline =
        Scores(with_grad(x, d_q), x).template max_head_width<64>().query_offset(3) |
        RelativeKeys(with_grad(vectors, d_keys), reach) |
        RelativeBias(with_grad(tabulate<float>(entry, 2 * reach + 1), d_bias), reach) |
        Softmax().lse(filled(2, 8, tokens)) | RelativeValues(with_grad(vectors, d_values), reach) |
        Values(x);
    Workspace workspace;
    Target::with(0, [&](const auto& back_end) {
      detail::run_on(back_end, pipeline, out, &workspace);
      detail::backward_on(back_end, pipeline, out, detail::array_of(x), {}, &workspace);
    });
    bytes = workspace.bytes();
  }

  /// A gradient of this reach, with zeros at the further distances.
  Array widened(const auto& gradient, Index wider) const {
    const Array own = array_of(gradient);
    Array all({2 * wider + 1, own.extents()[1], 1, 1});
    std::ranges::copy(own.values(), &all(wider - reach, 0, 0));
    return all;
  }

  Index reach;
  Tensor<float, Memory> out = filled(2, 8, tokens, 4);
  Tensor<float, Memory> d_q = filled(2, 8, tokens, 4);
  decltype(filled(1, 1)) d_keys = filled(2 * reach + 1, 4);
  decltype(filled(1, 1)) d_values = filled(2 * reach + 1, 4);
  decltype(filled(1)) d_bias = filled(2 * reach + 1);
  std::size_t bytes = 0;
};

template <class Target>
void expect_only_near_rows_count() {
  const ByDistance near(18, OnCpu{});  // the furthest distance is -18
  const ByDistance far(20'000, Target{});
  EXPECT_LT(far.bytes, mebibyte / 2);
  EXPECT_THAT(entries_of(far.out), is_near(array_of(near.out), 1e-5));
  EXPECT_THAT(entries_of(far.d_q), is_near(array_of(near.d_q), 1e-4));
  EXPECT_THAT(entries_of(far.d_keys), is_near(near.widened(near.d_keys, far.reach), 1e-4));
  EXPECT_THAT(entries_of(far.d_values), is_near(near.widened(near.d_values, far.reach), 1e-4));
  EXPECT_THAT(entries_of(far.d_bias), is_near(near.widened(near.d_bias, far.reach), 1e-4));
}

TEST(Footprint, OfTablesByDistanceFollowsTheDistances) { expect_only_near_rows_count<OnCpu>(); }
TEST(Footprint, OfTablesByDistanceOnAGpu) { expect_only_near_rows_count<OnPortable>(); }

TEST(Footprint, OfAnEmptyOutputIsNoKernel) {
  static int launches = 0;
  namespace tools = Kokkos::Tools::Experimental;
  const auto x = constant(0, 1, 1, 1000, 0);
  const auto pipeline = Scores(x, x) | Softmax() | Values(x);
  tools::set_begin_parallel_for_callback(
      [](const char*, std::uint32_t, std::uint64_t*) { ++launches; });
  run(pipeline, x);
  tools::set_begin_parallel_for_callback(nullptr);
  EXPECT_EQ(launches, 0);
}

}  // namespace
}  // namespace heed::test
