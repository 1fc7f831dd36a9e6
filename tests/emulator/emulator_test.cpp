// That the emulator catches what it should, and what only it can say of the kernel.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <set>
#include <source_location>
#include <string_view>
#include <utility>

#include "emulator/emulate.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test::emulator {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Order orders[] = {Order::forward, Order::backward, Order::shuffled};

/// Emulates a pipeline that is meant for the prefill kernel of `Gpu`.
template <class Gpu>
void prefill(const auto& pipeline, const auto& out, const Options& options = {}) {
  const Launches launches = launches_of([&] { emulate<Gpu>(pipeline, out, options); });
  EXPECT_TRUE(ran(launches, Kernel::prefill, gpu_name<Gpu>));
}

/// Causal attention over several tiles and teams.
template <class T, int HeadDim>
class Causal {
 public:
  explicit Causal(const Layout& layout = {})
      : q_(random_.array(extents, format_of<T>, 2), layout),
        k_(random_.array(extents, format_of<T>, 2), layout),
        v_(random_.array(extents, format_of<T>), layout) {
    run_reference(pipeline(k_, v_), expected_);
  }

  auto pipeline(const Strided<T>& k, const Strided<T>& v) const {
    return Scores(q_.const_view(), k.const_view()).template max_head_width<HeadDim>() |
           CausalMask() | Softmax() | Values(v.const_view());
  }

  template <class Gpu>
  bool is_right(const Options& options) const {
    const auto out = tensor_of<float>(Array(extents, not_a_number));
    prefill<Gpu>(pipeline(k_, v_), out, options);
    return std::equal(out.data(), out.data() + out.size(), expected_.data(),
                      [](float a, float b) { return std::abs(a - b) < 2e-3; });
  }

  /// Those of a run with no keys, which only passes Q through scratch.
  template <class Gpu>
  std::int64_t conflicts_of_queries() const {
    BankCount count;
    const Strided<T> none(Array({1, 1, 0, HeadDim}), {});
    prefill<Gpu>(pipeline(none, none), tensor_of<float>(Array(extents)), {.banks = &count});
    return count.conflicts;
  }

  template <class Gpu>
  bool is_right_in_every_order() const {
    return std::ranges::all_of(orders, [&](Order order) { return is_right<Gpu>({order}); });
  }

 private:
  static constexpr Extents extents{1, 1, HeadDim <= 128 ? 384 : 128, HeadDim};
  Random random_{1};
  Strided<T> q_;
  Strided<T> k_;
  Strided<T> v_;
  Tensor<float, Kokkos::HostSpace> expected_{"expected", 1, 1, extents[2], HeadDim};
};

/// Leaves out the barriers of one file of the kernel.
struct Careless : Arch {
  using Arch::Arch;
  static inline std::string_view dropped;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the kernel takes this type
  void barrier(const std::source_location& place = std::source_location::current()) {
    if (!std::string_view(place.file_name()).ends_with(dropped)) Arch::barrier(place);
  }
};

template <template <class, class, int, gpu::Role> class Mma, int HeadDim>
void expect_barriers_missed(std::initializer_list<std::string_view> places) {
  using Gpu = gpu::Hardware<Careless, Careless, Mma>;
  const Causal<float16, HeadDim> causal;
  Careless::dropped = "none";
  ASSERT_TRUE(causal.template is_right_in_every_order<Gpu>());
  for (const std::string_view place : places) {
    Careless::dropped = place;
    EXPECT_FALSE(causal.template is_right_in_every_order<Gpu>()) << "without those of " << place;
  }
}

TEST(Emulator, CatchesARemovedBarrier) {
  expect_barriers_missed<gpu::Sm80Mma, 64>({"operands.hpp", "tile_stream.hpp"});
  expect_barriers_missed<gpu::CdnaMma, 64>({"operands.hpp", "tile_stream.hpp"});
}

/// Takes the keys of one part of a fragment for those of another.
template <class Mma>
struct Swapped : Mma {
  static int key(int lane, int i) { return Mma::key(lane, i ^ 2); }
};
template <class M, class T, int HeadDim, gpu::Role For>
using SwappedNvidia = Swapped<gpu::Sm80Mma<M, T, HeadDim, For>>;
template <class M, class T, int HeadDim, gpu::Role For>
using SwappedAmd = Swapped<gpu::CdnaMma<M, T, HeadDim, For>>;

/// Gives mma the registers of its left operand in the wrong order.
struct Crossed : Arch {
  using Arch::Arch;

  template <class T>
  void mma(const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1, float (&c)[4]) {
    Arch::mma<T>({a[0], a[2], a[1], a[3]}, b0, b1, c);
  }
};

/// Its producer does not wait for a buffer to be free.
struct Hasty : WarpgroupArch {
  using WarpgroupArch::WarpgroupArch;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the kernel takes this type
  void mbarrier_wait(Address mbarrier, int parity) {
    if (warp() < 8) WarpgroupArch::mbarrier_wait(mbarrier, parity);
  }
};

TEST(Emulator, CatchesAProducerThatDoesNotWait) {
  const Causal<float16, 128> causal;
  EXPECT_TRUE(causal.is_right_in_every_order<Hopper>());
  EXPECT_THAT([&] { (causal.is_right<gpu::HopperHardware<Arch, Arch, Hasty>>({})); },
              ThrowsMessage<Fault>(HasSubstr("deadlock")));
}

/// Leaves out the fence at one line of the kernel, and notes the lines of all.
struct Unfenced : WarpgroupArch {
  using WarpgroupArch::WarpgroupArch;
  using Place = std::source_location;
  using Line = std::pair<std::string_view, std::uint32_t>;
  static inline Line dropped;
  static inline std::set<Line> proxy_fences;
  static inline std::set<Line> wgmma_fences;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the kernel takes this type
  void fence_proxy_async(const Place& place = Place::current()) {
    if (keeps(proxy_fences, place)) WarpgroupArch::fence_proxy_async();
  }

  template <class Sums>
  void wgmma_fence(Sums& sums, const Place& place = Place::current()) {
    if (keeps(wgmma_fences, place)) WarpgroupArch::wgmma_fence(sums);
  }

  static bool keeps(std::set<Line>& fences, const Place& place) {
    return *fences.emplace(place.file_name(), place.line()).first != dropped;
  }
};

TEST(Emulator, CatchesEachRemovedFence) {
  using Gpu = gpu::HopperHardware<Arch, Arch, Unfenced>;
  const Causal<float16, 128> causal;
  Unfenced::dropped = {};
  ASSERT_TRUE(causal.is_right<Gpu>({}));
  EXPECT_EQ(Unfenced::proxy_fences.size(), 1U) << "where a buffer is received";
  EXPECT_EQ(Unfenced::wgmma_fences.size(), 2U) << "before each of the two products";

  const auto expect_caught = [&](const std::set<Unfenced::Line>& fences, const char* message) {
    for (const Unfenced::Line& line : fences) {
      Unfenced::dropped = line;
      for (const Order order : orders) {
        EXPECT_THAT([&] { causal.is_right<Gpu>({order}); },
                    ThrowsMessage<Fault>(HasSubstr(message)))
            << line.first << ':' << line.second;
      }
    }
  };
  expect_caught(Unfenced::proxy_fences, "no proxy fence");
  expect_caught(Unfenced::wgmma_fences, "no wgmma fence");
}

struct Impatient : Arch {
  using Arch::Arch;
  static void cp_async_wait_all() {}
};

TEST(Emulator, CatchesASwappedFragmentIndexAndAMissingWait) {
  const Causal<float16, 64> causal;
  EXPECT_FALSE((causal.is_right<gpu::Hardware<Arch, Arch, SwappedNvidia>>({})));
  EXPECT_FALSE((causal.is_right<gpu::Hardware<Arch, Arch, SwappedAmd>>({})));
  EXPECT_FALSE((causal.is_right<gpu::Hardware<Arch, Crossed, gpu::Sm80Mma>>({})));
  EXPECT_FALSE((causal.is_right<gpu::Hardware<Arch, Impatient, gpu::Sm80Mma>>({})));
}

/// Runs `body` on two warps of 32 lanes, with 4 KiB of scratch and no operands.
BankCount run_lanes(const std::function<void(Arch&)>& body) {
  BankCount count;
  Memory memory({}, {}, 4096, 64, 32, &count);
  memory.reset();
  Team team(2, 32, Order::shuffled);
  const auto lane_body = [&](int warp, int lane) {
    Arch arch(team, memory, warp, lane, 32);
    body(arch);
  };
  team.run(lane_body, [&] { memory.count_conflicts(); });
  return count;
}

void expect_fault(const char* message, const std::function<void(Arch&)>& body) {
  EXPECT_THAT([&] { run_lanes(body); }, ThrowsMessage<Fault>(HasSubstr(message)));
}

TEST(Emulator, ReportsDivergenceAndBadAccesses) {
  expect_fault("divergent barrier", [](Arch& m) {
    if (m.warp() == 1) m.barrier();
  });
  expect_fault("divergent barrier", [](Arch& m) {
    if (m.lane() < 7) return m.barrier();
    m.barrier();
  });
  expect_fault("divergent warp", [](Arch& m) {
    if (m.lane() != 5) m.any(true);
  });
  expect_fault("misaligned", [](Arch& m) { m.load<Chunk>(8); });
  expect_fault("beyond the end", [](Arch& m) { m.store(4096, 1.F); });
  float stray = 0;
  expect_fault("read outside", [&](Arch& m) { m.read(&stray); });
  expect_fault("write outside", [&](Arch& m) { m.write(&stray, 1.F); });
  run_lanes([](Arch& m) { EXPECT_TRUE(std::isnan(m.load<float>(4 * m.lane()))); });
}

TEST(Emulator, NamesOnlyTheKernelThatHadWork) {
  const auto x = tensor_of<float16>(Array({2, 1, 20, 8}));
  const auto launches = [&](Index first, Index second) {
    const auto out = tensor_of<float>(Array({2, 1, 20, 8}));
    // With lengths in a View, both kernels are launched.
    const auto source = Scores(x, x).max_head_width<64>().lengths(vector_of({first, second}));
    return launches_of(
        [&] { emulate<Nvidia>(source | CausalMask() | Softmax() | Values(x), out); });
  };
  const Launch of_prefill{Kernel::prefill, "nvidia", 64};
  const Launch of_decode{Kernel::decode, "nvidia", 64};
  EXPECT_EQ(launches(8, 1), Launches{of_decode});
  EXPECT_EQ(launches(9, 20), Launches{of_prefill});
  EXPECT_EQ(launches(8, 9), (Launches{of_prefill, of_decode}));
  EXPECT_FALSE(ran(launches(8, 9), Kernel::prefill));
}

TEST(Emulator, CountsBankConflicts) {
  EXPECT_EQ(run_lanes([](Arch& m) { m.load<float>(4 * m.lane()); }).conflicts, 0);
  EXPECT_EQ(run_lanes([](Arch& m) { m.load<float>(0); }).conflicts, 0);
  EXPECT_EQ(run_lanes([](Arch& m) { m.load<float>(128 * m.lane()); }).conflicts, 2 * 31);
  EXPECT_EQ(run_lanes([](Arch& m) { m.load<Chunk>(128 * m.lane()); }).conflicts, 2 * 4 * 7);
}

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
  // The sums of these overflow, and need a third.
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
