// The baseline of a speed-up must compute the same thing, and really be unfused.

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <heed/benchmark.hpp>
#include <string_view>

namespace heed::test {
namespace {

using namespace placeholders;

int attention_kernels = 0;

void count_kernel(const char* label, std::uint32_t, std::uint64_t*) {
  if (std::string_view(label) == "heed::attention") ++attention_kernels;
}

/// Grouped heads, and fewer queries than keys, so that a pass which loses either is wrong.
class Unfused : public testing::Test {
 protected:
  template <class Piped>
  void expect_reference_result(const Piped& pipeline, int kernels) {
    attention_kernels = 0;
    Kokkos::Tools::Experimental::set_begin_parallel_for_callback(count_kernel);
    detail::bench::run_unfused(pipeline, operands, detail::bench::Intermediates(operands));
    Kokkos::Tools::Experimental::set_begin_parallel_for_callback(nullptr);
    EXPECT_EQ(attention_kernels, kernels);

    const Tensor<float> exact("exact", 2, 4, 37, 16);
    run_reference(pipeline, exact);
    const auto on_host = [&](float* data) {
      return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(),
                                                 Kokkos::View<float*>(data, exact.size()));
    };
    const auto found = on_host(operands.out.view<float>().data());
    const auto expected = on_host(exact.data());
    for (std::size_t n = 0; n < found.size(); ++n)
      ASSERT_NEAR(found(n), expected(n), 1e-4 * (1 + std::abs(expected(n)))) << "at " << n;
  }

  detail::bench::Operands operands{detail::element_of<float>, {2, 4, 2, 37, 150, 16}};
  detail::bench::Strided<float> q = operands.q.view<float>();
  detail::bench::Strided<float> k = operands.k.view<float>();
  detail::bench::Strided<float> v = operands.v.view<float>();
};

TEST_F(Unfused, EachStageIsAKernelAndNoneBringsAMaskedPairBack) {
  const auto rope = Rope(Pairs::halves);
  expect_reference_result(Scores(q | rope, k | rope) | CausalMask() | SoftCap(2) | Softmax() |
                              Reweight(1 + k_pos % 2) | Values(v),
                          6);
}

TEST_F(Unfused, StagesThatNeedTheOperandsStayWithAProduct) {
  const Kokkos::View<float**, Kokkos::LayoutRight> table("table", 9, 16);
  detail::bench::randomise(detail::array_of(table), 4);
  // Q with the table, Q with K, the mask, and the rest.
  expect_reference_result(Scores(q, k) | RelativeKeys(table, 4) | CausalMask() |
                              Activation(score * kv_head) | RelativeValues(table, 4) | Values(v),
                          4);
}

TEST_F(Unfused, OperandsAreNormalAndDifferFromEachOther) {
  const auto on_host = [](const auto& x) {
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(),
                                               Kokkos::View<float*>(x.data(), x.size()));
  };
  const auto keys = on_host(k);
  const auto values = on_host(v);
  double sum = 0;
  double squares = 0;
  double products = 0;
  for (std::size_t n = 0; n < keys.size(); ++n) {
    sum += keys(n);
    squares += keys(n) * keys(n);
    products += keys(n) * values(n);
  }
  const auto count = static_cast<double>(keys.size());
  EXPECT_NEAR(sum / count, 0, 0.05);
  EXPECT_NEAR(squares / count, 1, 0.05);
  EXPECT_NEAR(products / count, 0, 0.05);
}

}  // namespace
}  // namespace heed::test
