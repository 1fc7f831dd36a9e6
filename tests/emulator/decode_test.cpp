// What the GPU's decode kernel reads, which only the emulator can say.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "emulator/emulate.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test::emulator {
namespace {

using testing::Each;

/// One step of heads that share K and V, with ALiBi and a mask that keeps every `period`-th key.
struct Step {
  Index heads;
  Index keys;
  Index width;
  double slope = 0;  ///< of the first head. The last has twice that
  int period = 1;
  bool latent = false;  ///< whether V is the first features of K
  Index items = 1;      ///< that share K and V
};

/// How often each row was read.
struct Counts {
  std::vector<double> k;
  std::vector<double> v;
};

template <class View>
std::vector<double> count_by_row(const Reads& reads, const View& x) {
  using T = typename View::value_type;
  std::vector<double> counts;
  const std::size_t width = x.extent(3);
  for (const T* row = x.data(); row < x.data() + x.size(); row += width) {
    const double bytes =
        std::accumulate(reads.lower_bound(row), reads.lower_bound(row + width), 0.,
                        [](double sum, const auto& read) { return sum + read.second; });
    counts.push_back(bytes / static_cast<double>(width * sizeof(T)));
  }
  return counts;
}

/// It also checks the result. With `Pages`, the cache is one page.
template <class Gpu, class T, int HeadDim, bool Pages = false>
Counts run_step(const Step& step, Order order = Order::shuffled) {
  using namespace placeholders;
  Random random(1);
  const auto draw = [&](Index heads, Index rows, Index width, Index items = 1) {
    return tensor_of<T>(random.array({items, heads, rows, width}, format_of<T>));
  };
  const Index value_width = std::min<Index>(step.width, 512);
  const auto k = draw(1, step.keys, step.width);
  const auto v = step.latent ? k : draw(1, step.keys, value_width);
  const auto pages = tabulate<int>([](auto...) { return 0; }, 1, 1);
  const auto cache = [&](const auto& all, Index width) {
    auto rows = Kokkos::subview(all, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL,
                                std::pair<Index, Index>(0, width));
    if constexpr (Pages) {
      return Paged(rows, pages);
    } else {
      return rows;
    }
  };
  const auto slopes = tabulate<float>(
      [&](Index h) { return step.slope * (1 + static_cast<double>(h) / step.heads); }, step.heads);
  const auto pipeline = Scores(draw(step.heads, 1, step.width, step.items), cache(k, step.width))
                            .template max_head_width<HeadDim>() |
                        AlibiBias(slopes) | Mask(k_pos % step.period == 0) | Softmax() |
                        Values(cache(v, value_width));

  const Extents extents{step.items, step.heads, 1, value_width};
  const auto out = tensor_of<float>(Array(extents, not_a_number));
  const auto expected = tensor_of<double>(Array(extents));
  Reads reads;
  const Launches launches =
      launches_of([&] { emulate<Gpu>(pipeline, out, {.order = order, .reads = &reads}); });
  EXPECT_EQ(launches, (Launches{{Kernel::decode, gpu_name<Gpu>, HeadDim}}));
  run_reference(pipeline, expected);
  EXPECT_THAT(array_of(out).values(),
              testing::Pointwise(testing::DoubleNear(2e-3), array_of(expected).values()));
  return {count_by_row(reads, k), count_by_row(reads, v)};
}

template <class Gpu, class T, int HeadDim, bool Pages = false>
void expect_reads(Index team_rows, Index width) {
  const auto run = [&](const Step& step, Order order = Order::shuffled) {
    return run_step<Gpu, T, HeadDim, Pages>(step, order);
  };
  for (const Order order : {Order::forward, Order::backward}) {
    const Counts shared = run({team_rows - 1, 70, width}, order);
    EXPECT_THAT(shared.k, Each(1));
    EXPECT_THAT(shared.v, Each(1));
  }
  EXPECT_THAT(run({team_rows + 1, 40, width}).v, Each(2));

  const Counts prefix = run({.heads = 3, .keys = 40, .width = width, .items = team_rows / 3});
  EXPECT_THAT(prefix.k, Each(1));
  EXPECT_THAT(prefix.v, Each(1));
  EXPECT_THAT(run({.heads = 4, .keys = 40, .width = width, .items = team_rows / 4 + 1}).k, Each(2));

  // Bounds cannot rule out the tiles between the kept keys, but their weights soon do.
  const Counts masked = run({.heads = 3, .keys = 250, .width = width, .period = 240});
  EXPECT_THAT(std::span(masked.v).subspan(32, 96), Each(0));
  EXPECT_EQ(masked.v[0] * masked.v[240], 1);

  // A weight is 0 from 100 to 130 below the row max. Some heads' row sums of the middle split are
  // subnormal.
  const Counts faded = run({.heads = 8, .keys = 612, .width = width, .slope = 0.75});
  EXPECT_THAT(std::span(faded.v).first(320), Each(0));
  EXPECT_THAT(std::span(faded.v).last(100), Each(1));
  EXPECT_THAT(std::span(faded.k).first(608), Each(1)) << "only the last keys are previewed";
}

TEST(Decoding, ReadsARowOnceAndOnlyIfItCountsOnNvidia) {
  expect_reads<Nvidia, float16, 64>(128, 64);
  expect_reads<Nvidia, float16, 576, true>(32, 576);
}

TEST(Decoding, ReadsALatentCacheOnceForBothProducts) {
  const Step step{.heads = 20, .keys = 150, .width = 576, .latent = true};
  EXPECT_THAT((run_step<Nvidia, float16, 576, true>(step).k), Each(1));
  EXPECT_THAT((run_step<Amd, float16, 576>(step).k), Each(1));
}

/// Notes the most groups of copies that a thread has had in flight while it multiplied.
struct Watchful : Arch {
  using Arch::Arch;
  static inline int most = 0;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the kernel takes this type
  void ldmatrix_trans(Address row, std::uint32_t (&m)[4]) {
    most = std::max(most, groups_in_flight());
    Arch::ldmatrix_trans(row, m);
  }
};

TEST(Decoding, HasSeveralTilesInFlight) {
  run_step<gpu::Hardware<Arch, Watchful, gpu::Sm80Mma>, float16, 64>({4, 200, 64});
  EXPECT_EQ(Watchful::most, 2);
}

TEST(Decoding, KeepsFarWeightsTooSmallForFloat16) {
  using namespace placeholders;
  const auto zeros = [](Index rows) {
    return tabulate<float16>([](auto...) { return 0.F; }, 1, 1, rows, 8);
  };
  const auto v = tabulate<float16>(
      [](Index, Index, Index key, Index) { return key < 768 ? 1000.F : 0.F; }, 1, 1, 1024, 8);
  const auto out = tensor_of<float>(Array({1, 1, 1, 8}, not_a_number));
  const auto pipeline = Scores(zeros(1), zeros(1024)).max_head_width<64>() |
                        Bias(where(k_pos == q_pos, 18.F, 0.F)) | Softmax() | Values(v);
  EXPECT_TRUE(ran(launches_of([&] { emulate<Nvidia>(pipeline, out); }), Kernel::decode, "nvidia"));
  EXPECT_NEAR(out(0, 0, 0, 0), 768 * 1000 / (1023 + std::exp(18.)), 1e-5);
}

TEST(Decoding, ReadsARowOnceAndOnlyIfItCountsOnAmd) {
  expect_reads<Amd, float16, 64, true>(128, 64);
  expect_reads<Amd, float16, 576>(32, 576);
}

TEST(Decoding, ReadsARowOnceAndOnlyIfItCountsWithPortableMma) {
  expect_reads<OtherGpu, float, 64>(128, 16);
}

}  // namespace
}  // namespace heed::test::emulator
