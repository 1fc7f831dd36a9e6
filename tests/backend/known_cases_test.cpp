// The known cases that need a pipeline of their own. The others are in tests/every_kernel.

#include <gtest/gtest.h>

#include <heed/heed.hpp>

#include "support/launches.hpp"
#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

TEST(KnownCase, IntegersThatWouldOverflowAreRefused) {
  const auto x = tensor_of<float>(Array({1, 1, 1, 1}));
  const auto out = tensor_of<float>(Array({1, 1, 1, 1}));
  const auto far = Scores(x, x).query_offset(46340).key_offset(46340);
  EXPECT_THROW(run(far | Modify(q_pos * 46341 + k_pos), out), Error);
}

TEST(KnownCase, AStepWithT5sBiasIsTheLastRowOfTheFullRun) {
  Random random(1);
  const Array q = random.array({1, 1, 130, 8}, float_format);
  const auto k = tensor_of<float>(random.array(q.extents(), float_format));
  const auto v = tensor_of<float>(random.array({1, 1, 130, 1}, float_format));
  const auto table = tabulate<float>(noise, 32, 1);
  const auto last_output = [&](Kernel kernel, const Array& queries) {
    const auto out = tensor_of<float>(Array({1, 1, queries.extents()[2], 1}, not_a_number));
    const auto pipeline = Scores(tensor_of<float>(queries), k).scale(1) |
                          BucketedBias(table, Buckets::one_way) | Softmax() | Values(v);
    EXPECT_TRUE(ran(launches_of([&] { run(pipeline, out); }), kernel));
    Kokkos::fence();
    return array_of(out).values().back();
  };
  const auto last = q.row(0, 0, 129);
  EXPECT_NEAR(last_output(Kernel::decode, {{1, 1, 1, 8}, {last.begin(), last.end()}}),
              last_output(Kernel::prefill, q), 1e-6);
}

}  // namespace
}  // namespace heed::test
