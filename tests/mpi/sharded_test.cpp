// Every rank draws the same whole problem, runs its shard, and judges its rows by the oracle.

#include <gmock/gmock.h>

#include <algorithm>
#include <heed/mpi.hpp>
#include <numeric>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "backend/catalogue.hpp"
#include "backend/refusal.hpp"
#include "support/heap.hpp"

namespace heed::test {
namespace {

using testing::HasSubstr;
using Host = Kokkos::DefaultHostExecutionSpace;

int rank = 0;
int ranks = 1;

/// This rank's share of some rows. The shares are uneven, and rank `empty` has none unless it is
/// alone.
std::pair<Index, Index> share(Index rows, int empty) {
  std::vector<Index> ends{0};
  for (int r = 0; r < ranks; ++r)
    ends.push_back(ends.back() + (r == empty && ranks > 1 ? 0 : 2 * r + 1));
  return {rows * ends[rank] / ends.back(), rows * ends[rank + 1] / ends.back()};
}

Array rows_of(const Array& whole, std::pair<Index, Index> rows) {
  Extents extents = whole.extents();
  extents[2] = rows.second - rows.first;
  Array part(extents);
  for_each_row(extents, [&](Index b, Index h, Index i) {
    std::ranges::copy(whole.row(b, h, rows.first + i), part.row(b, h, i).begin());
  });
  return part;
}

/// The rows of every rank, from those of each.
Array gathered(const Array& mine, const Extents& extents, Index first) {
  Array whole(extents);
  for_each_row(mine.extents(), [&](Index b, Index h, Index i) {
    std::ranges::copy(mine.row(b, h, i), whole.row(b, h, first + i).begin());
  });
  MPI_Allreduce(MPI_IN_PLACE, whole.values().data(), static_cast<int>(whole.values().size()),
                MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return whole;
}

/// It is given the whole trial's settings and tables, and the shards as its operands.
struct Sharding {
  static constexpr std::string_view name = "mpi";
  static inline bool rings = false;

  static void run(const Trial&, const auto& pipeline, const auto& out) {
    if (rings) return run_ring(MPI_COMM_WORLD, Host(), pipeline, out);
    run_sharded(MPI_COMM_WORLD, Host(), pipeline, out);
  }
};

template <class Variant>
Result run_shard(const Trial& trial, int empty) {
  const auto queries = Sharding::rings ? share(trial.shape.queries, empty - 1)
                                       : std::pair(Index{0}, trial.shape.queries);
  Trial mine = trial;
  mine.shape.queries = queries.second - queries.first;
  mine.q = rows_of(trial.q, queries);
  mine.k = rows_of(trial.k, share(trial.shape.keys, empty));
  mine.v = rows_of(trial.v, share(trial.shape.keys, empty));
  mine.parameters.dense_bias = [&](Index i, Index j) {
    return trial.parameters.dense_bias(queries.first + i, j);
  };
  mine.parameters.dense_mask = [&](Index i, Index j) {
    return trial.parameters.dense_mask(queries.first + i, j);
  };
  Result result = make_subject<Sharding, Variant>().run(mine);
  if (!Sharding::rings) return result;
  result.out = gathered(result.out, trial.shape.output(), queries.first);
  if (!is_pointwise<Variant>) result.lse = gathered(result.lse, trial.shape.lse(), queries.first);
  return result;
}

template <class Variant>
void expect_as_on_one_machine(const std::function<void(Trial&)>& change = [](Trial&) {}) {
  const Form form = form_of<Variant>();
  Random random(Variant::name);
  for (int n = 0; n < 8; ++n) {
    Sharding::rings = n % 2 == 0;
    Trial trial = n < 2
                      ? make_trial(form, {1, 2, 1, Sharding::rings ? 300 : 2, 1300, 16, 16}, random)
                      : random_trial(form, random);
    change(trial);
    EXPECT_TRUE(is_accurate(form, trial, run_shard<Variant>(trial, n / 2 - 1)))
        << Variant::name << (Sharding::rings ? " in a ring" : "");
  }
}

TEST(Sharded, IsAsOnOneMachine) {
  expect_as_on_one_machine<variants::RotaryWithSinks>();
  expect_as_on_one_machine<variants::SigmoidAlibi>();
  expect_as_on_one_machine<variants::Dense>();
}

TEST(Sharded, WeighsShardsRightlyBesideAHugeBias) {
  expect_as_on_one_machine<variants::Dense>([](Trial& trial) {
    trial.parameters.dense_bias = [](Index, Index) { return -float_format.max(); };
  });
}

auto causal(const Tensor<float, Memory>& q, const Tensor<float, Memory>& k) {
  return Scores(q, k) | CausalMask() | Softmax() | Values(k);
}

TEST(Ring, DoesNoWorkForAShardThatTheMaskRulesOut) {
  static int kernels = 0;
  Kokkos::Tools::Experimental::set_begin_parallel_for_callback(
      [](const char* label, std::uint32_t, std::uint64_t*) {
        if (std::string_view(label) == "heed::attention") ++kernels;
      });
  const auto x = filled(1, 1, 100, 4);
  run_ring(MPI_COMM_WORLD, Host(), causal(x, x), filled(1, 1, 100, 4));
  Kokkos::Tools::Experimental::set_begin_parallel_for_callback(nullptr);
  EXPECT_EQ(kernels, rank + 1);
}

TEST(Sharded, AllocatesOnlyInTheFirstStepOnACommunicator) {
  const auto k = filled(1, 1, 2000, 4);
  const auto pipeline = causal(filled(1, 2, 1, 4), k);
  const auto out = filled(1, 2, 1, 4);
  const Host host;
  run_sharded(MPI_COMM_WORLD, host, pipeline, out);
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  EXPECT_GT(allocations_of([&] { run_sharded(copy, host, pipeline, out); }), 0);
  EXPECT_EQ(allocations_of([&] { run_sharded(copy, host, pipeline, out); }), 0);
  MPI_Comm_free(&copy);
  // In Kokkos 4, making an instance allocates.
  EXPECT_EQ(allocations_of([&] { run_sharded(MPI_COMM_WORLD, pipeline, out); }),
            allocations_of([] { Host(); }));
}

TEST(Sharded, GivesEveryRankTheErrorOfAny) {
  const bool is_last = rank == ranks - 1;
  const auto x = filled(1, 2, 5, 4);
  const auto out = filled(1, 2, is_last ? 6 : 5, 4);
  EXPECT_THAT(refusal_of([&] { run_ring(MPI_COMM_WORLD, Host(), causal(x, x), out); }),
              HasSubstr("out has shape (1, 2, 6, 4)"));
  EXPECT_THAT(refusal_of([&] { run_sharded(MPI_COMM_WORLD, Host(), causal(x, x), out); }),
              HasSubstr("on rank " + std::to_string(ranks - 1)));
  EXPECT_EQ(out(0, 0, 0, 0), untouched);
  if (ranks == 1) return;
  const auto odd = filled(1, 2, 5, is_last ? 8 : 4);
  EXPECT_THAT(refusal_of([&] {
                run_ring(MPI_COMM_WORLD, Host(), causal(odd, odd),
                         filled(1, 2, 5, odd.extent_int(3)));
              }),
              HasSubstr("the head width of q is 8 on rank"));
  const auto own_lengths = Scores(x, x).cache_lengths(vector_of({rank})) | Softmax() | Values(x);
  EXPECT_THAT(
      refusal_of([&] { run_sharded(MPI_COMM_WORLD, Host(), own_lengths, filled(1, 2, 5, 4)); }),
      HasSubstr("which count the keys of all ranks"));
}

TEST(Sharded, SurvivesALaunchThatFailsOnOneRank) {
  const auto x = filled(1, 2, 40, 4);
  const auto out = filled(1, 2, 40, 4);
  const auto pipeline = Scores(x, x) | Softmax() | Values(x);
  const auto fails = testing::ThrowsMessage<std::runtime_error>(HasSubstr("no launch, on rank 0"));
  using Kokkos::Tools::Experimental::set_begin_parallel_for_callback;
  if (rank == 0) {
    set_begin_parallel_for_callback([](const char* label, std::uint32_t, std::uint64_t*) {
      if (std::string_view(label) == "heed::attention") throw std::runtime_error("no launch");
    });
  }
  EXPECT_THAT([&] { run_ring(MPI_COMM_WORLD, pipeline, out); }, fails);
  EXPECT_THAT([&] { run_sharded(MPI_COMM_WORLD, pipeline, out); }, fails);
  set_begin_parallel_for_callback(nullptr);
  EXPECT_EQ(out(0, 0, 0, 0), untouched);

  const auto zeros = tabulate<float>([](auto...) { return 0.F; }, 1, 2, 40, 4);
  run_ring(MPI_COMM_WORLD, Scores(x, x) | Softmax() | Values(zeros), out);
  EXPECT_EQ(out(0, 0, 0, 0), 0);
}

TEST(Ring, ChecksThePagesOfARankWithNoQueries) {
  if (ranks == 1) GTEST_SKIP();
  const auto q = filled(1, 1, rank == 0 ? 0 : 3, 4);
  const auto cache =
      Paged(filled(2, 1, 4, 4), tabulate<int>([](auto...) { return rank == 0 ? 2 : 1; }, 1, 1));
  EXPECT_THAT(refusal_of([&] {
                run_ring(MPI_COMM_WORLD, Host(), Scores(q, cache) | Softmax() | Values(cache),
                         filled(1, 1, q.extent_int(2), 4));
              }),
              HasSubstr("page_table of k has 2 at entry 0 for batch item 0"));
}

}  // namespace
}  // namespace heed::test

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &heed::test::rank);
  MPI_Comm_size(MPI_COMM_WORLD, &heed::test::ranks);
  testing::InitGoogleTest(&argc, argv);
  Kokkos::initialize(
      Kokkos::InitializationSettings().set_num_threads(2).set_disable_warnings(true));
  const int status = RUN_ALL_TESTS();
  Kokkos::finalize();
  MPI_Finalize();
  return status;
}
