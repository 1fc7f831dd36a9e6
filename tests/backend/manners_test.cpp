// How Heed behaves inside a Kokkos program, as a profiling tool sees it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <heed/heed.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "backend/cpu.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;
using testing::Each;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

struct Events {
  std::vector<std::string> kernels, regions, fences, allocations, deallocations;
  std::vector<std::uint32_t> devices;  ///< One for each kernel.
  std::uint64_t allocated_bytes = 0;
  int open_regions = 0;
};

Events events_of(const std::function<void()>& action) {
  static Events events;
  events = {};
  const tools::EventSet previous = tools::get_callbacks();
  const auto on_kernel = [](const char* label, std::uint32_t device, std::uint64_t*) {
    events.kernels.emplace_back(label);
    events.devices.push_back(device);
  };
  tools::set_begin_parallel_for_callback(on_kernel);
  tools::set_begin_parallel_reduce_callback(on_kernel);
  tools::set_begin_parallel_scan_callback(on_kernel);
  tools::set_push_region_callback([](const char* label) {
    events.regions.emplace_back(label);
    ++events.open_regions;
  });
  tools::set_pop_region_callback([] { --events.open_regions; });
  tools::set_begin_fence_callback([](const char* label, std::uint32_t, std::uint64_t*) {
    // Kokkos's own fences around each kernel, for the sake of tools that time them, do not count.
    if (!std::string_view(label).starts_with("Kokkos::Tools::invoke"))
      events.fences.emplace_back(label);
  });
  tools::set_allocate_data_callback(
      [](Kokkos_Profiling_SpaceHandle, const char* label, const void*, std::uint64_t bytes) {
        events.allocations.emplace_back(label);
        events.allocated_bytes += bytes;
      });
  tools::set_deallocate_data_callback(
      [](Kokkos_Profiling_SpaceHandle, const char* label, const void*, std::uint64_t) {
        events.deallocations.emplace_back(label);
      });
  action();
  tools::set_callbacks(previous);
  return events;
}

/// Causal attention within documents, whose long table of ids needs a workspace.
struct Documents {
  explicit Documents(Index tokens, Index length = 100)
      : x(tensor_of<float>(Random(1).array({1, 2, tokens, 8}, float_format))),
        out(tensor_of<float>(Array({1, 2, tokens, 8}))),
        ids(tabulate<int>([&](Index token) { return token / length; }, tokens)) {}

  auto masked() const { return Scores(x, x) | DocumentMask(ids) | CausalMask(); }
  auto pipeline() const { return masked() | Softmax() | Values(x); }

  Tensor<float, Memory> x, out;
  Kokkos::View<int*, Kokkos::LayoutRight, Memory> ids;
};

class Manners : public testing::Test {
 protected:
  /// `action` enqueues work on `space`.
  void expect_good_manners(const std::function<void()>& action) const {
    action();
    const Events events = events_of(action);
    EXPECT_THAT(events.kernels, Not(IsEmpty()));
    EXPECT_THAT(events.kernels, Each(StartsWith("heed::")));
    EXPECT_THAT(events.regions, Each(StartsWith("heed::")));
    EXPECT_EQ(events.open_regions, 0);
    EXPECT_THAT(events.devices, Each(tools::device_id(space)));
    EXPECT_THAT(events.fences, IsEmpty());
    EXPECT_THAT(events.allocations, IsEmpty());
    EXPECT_THAT(events.deallocations, IsEmpty());
  }

  const Kokkos::DefaultHostExecutionSpace space = host_instance(2);
  const Documents documents{3000};
};

TEST_F(Manners, HoldWithoutAWorkspace) {
  expect_good_manners([&] { run(space, documents.pipeline(), documents.out); });
}

TEST_F(Manners, HoldWhileACacheFills) {
  const auto token = tensor_of<float>(Array({1, 2, 1, 8}, 1));
  const auto out = tensor_of<float>(Array({1, 2, 1, 8}));
  const auto length = vector_of({0});
  expect_good_manners([&] {
    length(0) = length(0) == 0 ? 1 : 3000;
    append(space, token | Rope(Pairs::halves), documents.x, length);
    run(space, Scores(token, documents.x).cache_lengths(length) | Softmax() | Values(documents.x),
        out);
  });
}

TEST_F(Manners, HoldInABackwardPass) {
  const auto d_x = tensor_of<float>(Array({1, 2, 3000, 8}));
  const auto x = with_grad(documents.x, d_x);
  const auto pipeline = Scores(x, x) | DocumentMask(documents.ids) | Relu() | Values(x);
  expect_good_manners([&] { backward(space, pipeline, documents.out, documents.x); });
}

TEST_F(Manners, HoldWithAWorkspace) {
  Workspace workspace;
  expect_good_manners([&] { run(space, documents.pipeline(), documents.out, workspace); });
}

TEST_F(Manners, HoldAtEveryStoppingPoint) {
  const Documents few(300);
  const auto matrix = tensor_of<float>(Array({1, 2, 300, 300}));
  const auto weights = tensor_of<float>(Array({1, 2, 300, 300}));
  expect_good_manners([&] { run(space, few.masked(), matrix); });
  expect_good_manners([&] { run(space, Scores(matrix) | Softmax(), weights); });
}

TEST_F(Manners, HoldForEveryOtherKernel) {
  const Documents few(300);
  const auto rope = Rope(Pairs::halves);
  const auto vectors = tabulate<float>(noise, 5, 8);
  const auto buckets = tabulate<float>(noise, 32, 2);
  const auto slopes = vector_of({1.F, 2.F});
  const auto lse = tabulate<float>([](auto...) { return 0; }, 1, 2, 300);
  const auto rest = Softmax() | Values(few.x);
  expect_good_manners([&] { run(space, few.x | rope, few.out); });
  expect_good_manners(
      [&] { run(space, Scores(few.x | rope, few.x) | RelativeKeys(vectors, 2) | rest, few.out); });
  expect_good_manners([&] {
    run(space, few.masked() | BucketedBias(buckets) | AlibiBias(slopes) | rest, few.out);
  });
  expect_good_manners([&] { merge(space, few.x, lse, few.out, lse, few.out, lse); });
}

#ifdef KOKKOS_ENABLE_OPENMP
struct ThreadsAtWork {
  KOKKOS_FUNCTION static int value(float) {
    KOKKOS_IF_ON_HOST((return omp_get_num_threads();))
    KOKKOS_IF_ON_DEVICE((return 0;))
  }
};

// Tools cannot tell OpenMP instances apart, for they all have one id.
TEST_F(Manners, WorkRunsOnTheThreadsOfTheInstanceGiven) {
  const Documents few(500);
  const auto matrix = tensor_of<float>(Array({1, 2, 500, 500}));
  for (const int threads : {1, 2, 3}) {
    const auto instance = host_instance(threads);
    run(instance, Scores(few.x, few.x) | Modify(call(ThreadsAtWork{}, placeholders::score)),
        matrix);
    instance.fence();
    EXPECT_TRUE(same_bits(array_of(matrix), Array({1, 2, 500, 500}, threads)));
  }
}
#endif

TEST_F(Manners, TheDefaultInstanceServesWhenNoneIsGiven) {
  const Events events = events_of([&] { run(documents.pipeline(), documents.out); });
  EXPECT_THAT(events.devices, Not(IsEmpty()));
  EXPECT_THAT(events.devices, Each(tools::device_id(Kokkos::DefaultExecutionSpace())));
}

TEST_F(Manners, AOneCallFunctionAllocatesOnlyItsResult) {
  const auto slopes = alibi_slopes(2);
  const auto attend = [&] {
    return alibi_attention(documents.x, documents.x, documents.x, slopes);
  };
  auto result = attend();
  const Events events = events_of([&] { result = attend(); });
  EXPECT_THAT(events.allocations, testing::ElementsAre(StartsWith("heed::")));
  EXPECT_THAT(events.kernels, testing::ElementsAre(StartsWith("heed::")));
}

TEST_F(Manners, ARefusalLaunchesNothingAndClosesItsRegions) {
  const Events events =
      events_of([&] { EXPECT_THROW(run(space, documents.pipeline(), documents.x), Error); });
  EXPECT_THAT(events.kernels, IsEmpty());
  EXPECT_EQ(events.open_regions, 0);
}

TEST_F(Manners, MemoryDoesNotGrowWithTheSequence) {
  const auto attend = [&](const Documents& on) {
    run(space, Scores(on.x, on.x) | SlidingWindow(64) | Softmax() | Values(on.x), on.out);
  };
  const Documents longer(60'000);
  attend(Documents(20'000));  // long enough for tasks of the full size
  EXPECT_EQ(events_of([&] { attend(longer); }).allocated_bytes, 0U);
}

TEST_F(Manners, AWorkspaceGrowsOnlyWhenItMust) {
  const Documents longer(30'000);
  Workspace workspace;
  EXPECT_EQ(workspace.bytes(), 0U);
  run(space, documents.pipeline(), documents.out, workspace);
  const auto first = workspace.bytes();

  const Events growth = events_of([&] { run(space, longer.pipeline(), longer.out, workspace); });
  EXPECT_GT(workspace.bytes(), first);
  EXPECT_THAT(growth.allocations, testing::Contains(StartsWith("heed::")));

  const Events reuse =
      events_of([&] { run(space, documents.pipeline(), documents.out, workspace); });
  EXPECT_THAT(reuse.allocations, IsEmpty());
}

TEST_F(Manners, NothingDerivedFromATableOutlivesTheCall) {
  const Documents fresh(3000, 700);
  Workspace unused;
  run(space, fresh.pipeline(), fresh.out, unused);

  run(space, documents.pipeline(), documents.out);
  space.fence();
  std::copy_n(fresh.ids.data(), fresh.ids.size(), documents.ids.data());
  run(space, documents.pipeline(), documents.out);
  space.fence();
  EXPECT_TRUE(same_bits(array_of(documents.out), array_of(fresh.out)));
}

TEST_F(Manners, NoViewIsKeptAfterTheCall) {
  run(space, documents.pipeline(), documents.out);
  space.fence();
  EXPECT_EQ(documents.x.use_count(), 1);
  EXPECT_EQ(documents.ids.use_count(), 1);
  EXPECT_EQ(documents.out.use_count(), 1);
}

TEST_F(Manners, HostThreadsMayRunAtOnceOnTheirOwnInstances) {
  const std::vector<Documents> jobs{Documents(3000, 50), Documents(4000, 700)};
  std::vector<Array> expected;
  for (const Documents& job : jobs) {
    run(space, job.pipeline(), job.out);
    space.fence();
    expected.push_back(array_of(job.out));
  }

  const auto repeat = [&](std::size_t n) {
    const auto own = host_instance(1);
    for (int round = 0; round < 8; ++round) {
      run(own, jobs[n].pipeline(), jobs[n].out);
      own.fence();
      EXPECT_TRUE(same_bits(array_of(jobs[n].out), expected[n]));
    }
  };
  const std::jthread other(repeat, 1);
  repeat(0);
}

}  // namespace
}  // namespace heed::test
