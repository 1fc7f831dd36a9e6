#include <algorithm>
#include <cmath>
#include <tuple>

#include "inspect/common.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

/// As a GPU's, it has the host copy all that it reads.
struct DistantBackEnd : detail::BackEndOf<Default> {
  static constexpr bool reads_views = false;
};

using HostOut = Tensor<float, Kokkos::HostSpace>;
using HostLse = Kokkos::View<float***, Kokkos::LayoutRight, Kokkos::HostSpace>;

/// The verdict on a right result, after `spoil(out, lse)` has changed it.
Verdict after_spoiling(const Windowed& data, void (*spoil)(const HostOut&, const HostLse&),
                       Index most_pairs = detail::all_pairs) {
  const auto pipeline = data.pipeline();
  const Tensor<float> out("out", 2, 2, data.q.extent(2), 3);
  run(pipeline, out);
  const auto found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), out);
  const auto lse = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), data.lse);
  spoil(found, lse);
  Kokkos::deep_copy(out, found);
  Kokkos::deep_copy(data.lse, lse);
  const Default space;
  return detail::compare_with_reference(detail::BackEndOf<Default>{space}, pipeline,
                                        detail::array_of(out), most_pairs);
}

TEST(Verify, AcceptsRightResultsAtAnyScaleAndPosition) {
  for (const double amplitude : {1e-3, 1.0, 30.0, 1e6}) {
    for (const Index width : {2, 16}) {
      const Verdict verdict = verify(Windowed(40, width, amplitude).pipeline(20, 1'000'000));
      EXPECT_TRUE(verdict) << verdict.message();
      EXPECT_THAT(verdict.message(), HasSubstr("agrees with the reference on 640 elements"));
    }
  }
  EXPECT_THAT(verify(Windowed(0, 2).pipeline()).message(), HasSubstr("on 0 elements"));
}

TEST(Verify, NamesTheFirstBadElement) {
  const Windowed data(40, 8);
  const Verdict slightly = after_spoiling(data, [](const auto& out, const auto&) {
    out(1, 0, 7, 2) += 2e-4F;
    out(1, 1, 3, 0) = 5;
  });
  EXPECT_FALSE(slightly);
  EXPECT_THAT(slightly.message(), HasSubstr("heed: verify: out(1, 0, 7, 2) is "));
  EXPECT_THAT(slightly.message(), HasSubstr("Wrong: 2 of 640 elements"));

  const auto message = [&](const auto& spoil) { return after_spoiling(data, spoil).message(); };
  EXPECT_THAT(message([](const auto& out, const auto&) { out(0, 1, 9, 1) = NAN; }),
              HasSubstr("out(0, 1, 9, 1) is nan"));
  EXPECT_THAT(message([](const auto& out, const auto&) { out(1, 0, 30, 0) = 1e-30F; }),
              HasSubstr("out(1, 0, 30, 0) is 1e-30, expected 0."));  // a row not in use
  EXPECT_THAT(message([](const auto&, const auto& lse) { lse(0, 0, 5) += 2e-4F; }),
              HasSubstr("lse(0, 0, 5) is "));
}

TEST(Verify, SamplesRowsFromFirstToLast) {
  const Windowed data(40, 8);
  EXPECT_THAT(detail::verify_sample(Default(), data.pipeline(), 400).message(),
              HasSubstr("on 40 elements in 10 of 160 rows"));
  const Verdict ends = after_spoiling(
      data, [](const auto& out, const auto&) { out(0, 0, 0, 0) = out(1, 1, 39, 0) = 9; }, 400);
  EXPECT_THAT(ends.message(), HasSubstr("Wrong: 2 of 40 elements"));
}

TEST(Verify, SaysHowManyElementsAreNotNumbers) {
  Windowed data(10, 2);
  data.k = table_of<float>(
      [](Index item, Index, Index row, Index) { return item == 0 && row == 8 ? NAN : 1; }, 2, 1, 10,
      2);
  const Verdict verdict = verify(data.pipeline());
  EXPECT_TRUE(verdict) << verdict.message();
  EXPECT_THAT(verdict.message(), HasSubstr("16 of them meet a NaN"));  // 2 heads, 2 rows, 3 + 1
}

TEST(Verify, RefusesLengthsThatADeviceWouldClamp) {
  Windowed data(10, 2);
  data.lengths = table_of<int>([](Index) { return 11; }, 2);
  EXPECT_THAT([&] { std::ignore = verify(data.pipeline()); },
              ThrowsMessage<Error>(HasSubstr("lengths is 11 for batch item 0")));
}

TEST(Verify, NamesTheFirstLookUpOutOfRange) {
  const auto verdict_on = [](Index query, Index key, double threshold) {
    const auto place = [=](Index i, Index j) {
      return (i == query && j == key) || (i == 18 && j == 2) ? 5 : 1;
    };
    const Default space;
    return detail::verify_on(DistantBackEnd{{space}}, gathered(20, place, threshold),
                             detail::all_pairs);
  };
  // No edge of the matrix shows it, so `run` accepts it.
  EXPECT_EQ(verdict_on(7, 11, -9).message(),
            "heed: Gains: lookup reads index 5 on axis 0 of gains, expected one within its shape "
            "(5), at batch 0, head 0, q_pos 7, k_pos 11");
  EXPECT_FALSE(verdict_on(7, 11, -9));
  EXPECT_TRUE(verdict_on(7, 11, std::max(noise(7, 11), noise(18, 2))));  // both are masked
}

/// Whether a distance is a multiple of 64. The bounds suppose that it rises.
struct Careless {
  using Argument = int;
  KOKKOS_FUNCTION static bool value(int x) { return x % 64 == 0; }
  KOKKOS_FUNCTION static Interval<bool> bounds(Interval<int> x) {
    return {value(x.lo) && value(x.hi), value(x.lo) || value(x.hi)};
  }
};

TEST(Verify, BlamesBoundsThatAreTooNarrow) {
  const auto x = random_tensor<bfloat16>(1, 1, 30, 4);
  const auto vectors = table_of<bfloat16>([](Index i, Index j) { return noise(i, j); }, 5, 4);
  const auto gains = table_of<float>([](Index n) { return n; }, 40);
  const auto verdict_on = [&](int period, int shift) {
    return verify(Scores(x, x).max_head_width<64>() | RelativeKeys(vectors, 2) |
                  Mask(call(Careless{}, period * (q_pos - k_pos))) | Sigmoid() |
                  Reweight(lookup(gains, k_pos + shift)));
  };
  EXPECT_TRUE(verdict_on(0, 0)) << verdict_on(0, 0).message();
  EXPECT_THAT(verdict_on(1, 1).message(), HasSubstr("out(0, 0, 0, 0) is 0, expected"));
  EXPECT_THAT(verdict_on(1, 1).message(),
              HasSubstr("bounds contradict its value at q_pos 0, k_pos 0"));
  // Where `run` throws, for the pair (0, 29), this names an earlier one.
  EXPECT_THAT(verdict_on(0, 20).message(), HasSubstr("reads index 40 on axis 0"));
}

TEST(Verify, TakesALoneOperand) {
  const Verdict verdict = verify((random_tensor(1, 2, 9, 4) | Rope(Pairs::halves)).offset(1 << 30));
  EXPECT_TRUE(verdict);
  EXPECT_THAT(verdict.message(), HasSubstr("on 72 elements"));
}

}  // namespace
}  // namespace heed::test
