// Every kernel does all its work, whatever threads and memory it is granted.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <new>
#include <vector>

#include "hazards/common.hpp"

namespace {

/// Kokkos's host allocations fail while this is 0. Each one counts it down.
std::atomic<int> allocations_left = -1;

}  // namespace

void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  if (allocations_left == 0) return nullptr;
  --allocations_left;
  try {
    return operator new(bytes, alignment);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

namespace heed::test {
namespace {

/// One call of each kind. It launches nothing of its own, so it can be made anywhere.
struct EveryKernel {
  explicit EveryKernel(Index keys = 300, Index features = 8) : tokens(keys), width(features) {}

  void operator()() const {
    const auto positions = AddPositions(with_grad(table, d_table));
    append(x | Rope(Pairs::halves), cache, length);
    const auto pipeline = Scores(with_grad(x, d_x) | positions, cache) | DocumentMask(ids) |
                          Softmax().lse(lse) | Values(x);
    run(pipeline, out);
    backward(pipeline, out, x);
    merge(out, lse, x, lse, merged, merged_lse);
    run(Scores(token, cache) | Softmax() | Values(x), decoded);
  }

  std::vector<std::vector<double>> results() const {
    return {entries_of(cache),   entries_of(out),    entries_of(d_x),
            entries_of(d_table), entries_of(merged), entries_of(decoded)};
  }

  Index tokens, width;
  Random random{7};
  Tensor<float, Memory> x = random_view(random, 1, 3, tokens, width);
  Tensor<float, Memory> token = random_view(random, 1, 3, 1, width);
  decltype(filled(1, 1)) table = random_view(random, tokens, width);
  decltype(vector_of({1})) ids = tabulate<int>([](Index n) { return n / 40; }, tokens);
  decltype(vector_of({1})) length = constant<int>(static_cast<double>(tokens), 1);
  Tensor<float, Memory> cache = filled(1, 3, tokens, width);
  Tensor<float, Memory> out = filled(1, 3, tokens, width);
  Tensor<float, Memory> d_x = filled(1, 3, tokens, width);
  Tensor<float, Memory> merged = filled(1, 3, tokens, width);
  Tensor<float, Memory> decoded = filled(1, 3, 1, width);
  decltype(filled(1, 1)) d_table = filled(tokens, width);
  decltype(filled(1, 1, 1)) lse = filled(1, 3, tokens);
  decltype(filled(1, 1, 1)) merged_lse = filled(1, 3, tokens);
};

auto usual_results(Index tokens = 300) {
  const EveryKernel calls(tokens);
  calls();
  return calls.results();
}

TEST(Threads, HoweverManyLeaveNothingUnwritten) {
  EXPECT_THAT(usual_results(), testing::Each(testing::Each(testing::Ne(untouched))));
}

#if defined(KOKKOS_ENABLE_OPENMP)
TEST(Threads, MayBeFewerThanKokkosAskedFor) {
  const EveryKernel calls;
  const int levels = omp_get_max_active_levels();
  omp_set_max_active_levels(0);  // which leaves one thread, as omp_set_dynamic may
  calls();
  omp_set_max_active_levels(levels);
  EXPECT_EQ(calls.results(), usual_results());
}

TEST(Threads, OfAnOpenMpRegionMayCall) {
  const EveryKernel calls[2];
#pragma omp parallel for num_threads(2)
  for (int n = 0; n < 2; ++n) calls[n]();  // NOLINT(modernize-loop-convert)
  for (const EveryKernel& each : calls) EXPECT_EQ(each.results(), usual_results());
}

TEST(Threads, OfAKokkosKernelMayCallWhileTheWorkspaceGrows) {
  const EveryKernel calls[] = {EveryKernel(), EveryKernel(2000)};
  Kokkos::parallel_for("caller", 1, [&](int) {
    for (const EveryKernel& each : calls) each();
  });
  EXPECT_EQ(calls[1].results(), usual_results(2000));
}
#endif

TEST(Threads, AreNotAwaitedInAForkedChild) {
  const auto expected = usual_results();
  const EveryKernel calls;
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    calls();
    _exit(calls.results() == expected ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST(Allocations, ThatFailLeaveTheNextCallSound) {
  const auto expected = usual_results();
  const EveryKernel wide(100, 1024);  // no other test needs as much scratch
  int failures = 0;
  for (bool done = false; !done;) {
    allocations_left = failures == 0 ? 0 : 1;  // so each allocation fails once
    try {
      wide();
      done = true;
    } catch (const std::exception&) {
      ++failures;
    }
    allocations_left = -1;
    ASSERT_EQ(usual_results(), expected);
    ASSERT_LT(failures, 100);
  }
  EXPECT_GT(failures, 2);
}

}  // namespace
}  // namespace heed::test
