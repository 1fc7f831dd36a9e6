// Every kernel with enough tasks to fill the device several times over. The batch repeats two
// sequences: the oracle judges the first of each, and the device compares the others with those.

#include <gtest/gtest.h>

#include <Kokkos_Core.hpp>
#include <algorithm>

#include "every_kernel/subjects.hpp"

namespace heed::test {
namespace {

class FullDevice : public SiteTest {
 protected:
  /// An H100 holds 270,336 threads, which gives 600. Each copy has at least 6 tasks, and 8 in
  /// prefill, so each of its 132 teams of wgmma gets more than the 32 that it keeps records of.
  /// Wider heads have more tasks, or fewer teams at a time.
  const Index copies = std::max(Index{3}, Index{Kokkos::DefaultExecutionSpace().concurrency()} /
                                              450 * 256 / std::max(site.head_dim, 256));

  Trial two_sequences(Index queries, Index keys) {
    return stacked_trial({2, 2, 1, queries, keys, site.head_dim, site.head_dim});
  }

  Trial many_tasks() {
    if (site.kernel == Kernel::decode) return two_sequences(2, 600);
    const Index tokens = site.head_dim <= 128 ? 260 : 70;
    return two_sequences(tokens, tokens);
  }
};

TEST_P(FullDevice, GivesEverySequenceItsOwnResultAndGradients) {
  expect_accurate_passes(many_tasks(), copies);
}

// A matrix product cannot leave out a masked NaN, so the tasks of one sequence are done again.
TEST_P(FullDevice, RedoesTheTasksThatMeetAMaskedNaN) {
  Trial trial = many_tasks();
  const Index key = trial.shape.keys / 8 + 5;
  trial.parameters.dense_mask = [key](Index, Index j) { return j != key; };
  const auto clean = site.run(trial);
  std::ranges::fill(trial.v.row(1, 0, key), not_a_number);
  EXPECT_TRUE(same_bits(site.run(trial, {}, copies), clean));
}

INSTANTIATE_TEST_SUITE_P(All, FullDevice, testing::ValuesIn(all_sites()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace heed::test
