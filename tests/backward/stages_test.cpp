// Every stage's gradients, against central differences in double.

#include <gmock/gmock.h>

#include <algorithm>

#include "backend/refusal.hpp"
#include "backward/every_stage.hpp"
#include "backward/model.hpp"

namespace heed::test {
namespace {

using every_stage::source;
using testing::Each;
using testing::HasSubstr;

/// Several tasks and tiles, and grouped heads. The emulator gets a smaller one.
constexpr Shape large{2, 4, 2, 230, 300, 16, 5};
constexpr Shape small{2, 2, 1, 37, 50, 6, 3};

/// `make(model)` gives the pipeline.
template <class... Others>
void expect_differences(const auto& make, bool is_matrix = false) {
  for (const Shape& shape : {large, small}) {
    Model model(shape);
    const auto pipeline = make(model);
    model.use<OnCpu, Others...>(pipeline, is_matrix ? shape.scores() : shape.output());
    if (shape.keys == large.keys) model.backwards.resize(1);
    model.expect_differences();
  }
}

TEST(Backward, ReachesTablesByHeadAndDistanceAndSinks) {
  expect_differences<OnPortable>(every_stage::by_head_and_distance);
}

TEST(Backward, ReachesTablesByRowAndPair) {
  expect_differences<OnPortable>(every_stage::by_row_and_pair);
}

TEST(Backward, GoesThroughOperandStagesAndShawsTables) {
  expect_differences<OnPortable>(every_stage::operands_and_shaws_tables);
}

TEST(Backward, GathersSelectedKeys) {
  using enum Selection::Owner;
  for (const Selection chosen : {Selection{1, kv_head}, {32, head}}) {
    Model with_tables({2, 4, 2, 20, 140, 6, 3});
    with_tables.use<OnCpu>(every_stage::selected(with_tables, chosen), with_tables.shape.output());
    with_tables.expect_differences();
    Model with_window({2, 2, 1, 12, 70, 6, 3});
    with_window.use<OnCpu, OnPortable>(every_stage::selected_or_window(with_window, chosen),
                                       with_window.shape.output());
    with_window.expect_differences();
  }
}

TEST(Backward, NeedsNoLseAfterAPointwiseNormaliser) {
  expect_differences<OnPortable>(every_stage::pointwise);
}

TEST(Backward, TakesPipelinesThatStopEarly) {
  expect_differences<OnPortable>(every_stage::up_to_weights, true);
  expect_differences(
      [](Model& m) {
        return Scores(m.scores()) | RelativeBias(m.learned("table", 5), 2) | CausalMask();
      },
      true);
}

auto causal(const auto& scores, const Model& m, const auto& v) {
  return scores | CausalMask() | m.softmax() | Values(v);
}

TEST(Backward, SumsAGradientThatIsNamedTwice) {
  Model m({1, 1, 1, 700, 700, 16, 16});
  const auto x = m.q();
  m.use<OnCpu>(causal(source(x, x), m, x), m.shape.output());
  m.expect_differences();
}

TEST(Backward, TakesARaggedBatchAndComputesOnlyWhatIsAsked) {
  Model m({1, 2, 1, 260, 210, 6, 3});
  const auto k = tensor_of<double>(Random(2).array({3, 1, 210, 6}, double_format));
  const auto scores = source(m.q(), k)
                          .ragged(vector_of({0, 200, 201, 255}))
                          .cache_lengths(vector_of({210, 90, 54}));
  m.use<OnCpu>(causal(scores, m, m.learned("v", 3, 1, 210, 3)), m.shape.output());
  m.expect_differences();
}

/// A user's row function, which is not linear and ties a row's entries together.
struct TimesSum {
  static constexpr const char* name = "times_sum";

  KOKKOS_FUNCTION static void apply(const auto& x) {
    x.for_each([&, sum = x.sum([&](int f) { return x[f]; })](int f) { x[f] *= sum; });
  }
  KOKKOS_FUNCTION static void backward(const auto& x, const auto& d) {
    const auto sum = x.sum([&](int f) { return x[f]; });
    const auto product = x.sum([&](int f) { return x[f] * d[f]; });
    x.for_each([&](int f) { d[f] = d[f] * sum + product; });
  }
};

struct WithoutRule {
  static constexpr const char* name = "without_rule";

  KOKKOS_FUNCTION static void apply(const auto& x) {
    x.for_each([&](int f) { x[f] *= x[f]; });
  }
};

// One weight serves Q and K. K is paged, and has no gradient, so none passes its first stage.
TEST(Backward, TakesUsersRowFunctionsInARaggedBatch) {
  Model m({1, 2, 1, 300, 40, 6, 3});
  const auto norm = RmsNorm(m.learned("weight", 6), 0.1);
  const auto table =
      tabulate<double>([](Index, Index i, Index t) { return noise(i, t); }, 1, 300, 3);
  const auto q =
      m.q() | authoring::RowStage(TimesSum{}) | Rope(Pairs::halves).tables(table, table) | norm;
  const auto k = Paged(tensor_of<double>(Random(2).array({6, 1, 20, 6}, double_format)),
                       tabulate<int>([](Index b, Index n) { return 5 - 3 * n - b; }, 3, 2));
  const auto scores = source(q, k | authoring::RowStage(WithoutRule{}) | norm)
                          .ragged(vector_of({0, 270, 271, 295}))
                          .cache_lengths(vector_of({40, 9, 33}));
  m.use<OnCpu>(scores | m.softmax() | Values(m.learned("v", 3, 1, 40, 3)), m.shape.output());
  m.expect_differences();
}

TEST(Backward, RefusesAStageWithNoRuleThatAGradientMustPass) {
  const auto x = filled(1, 1, 2, 2);
  const auto weight = with_grad(filled(2), filled(2));
  const auto scores = source(x, x | RmsNorm(weight, 1) | authoring::RowStage(WithoutRule{}));
  EXPECT_THAT(
      refusal_of([&] { backward(Kokkos::DefaultHostExecutionSpace(), scores, x, x); }),
      HasSubstr("backward: a gradient flows through without_rule on k, expected that stage to "
                "have a member backward(x, d)"));
}

/// The first 15 rows keep no key, and no row keeps the last 9 keys.
class Masked : public testing::Test {
 protected:
  Masked() {
    m.use<OnCpu, OnPortable>(
        source(q, k).query_offset(-15) | DenseBias(bias) | CausalMask() | m.softmax() | Values(v),
        m.shape.output());
  }

  Model m{{1, 1, 1, 40, 34, 6, 3}};
  decltype(m.q()) q = m.q(), k = m.k(), v = m.v();
  Kokkos::View<double**, Kokkos::LayoutRight, Memory> bias = filled<double>(40, 34);
};

TEST_F(Masked, KeysAndEmptyRowsGiveZeroWhateverTheyHold) {
  for (const std::size_t back_end : {0, 1}) {
    k(0, 0, 30, 1) = v(0, 0, 31, 2) = q(0, 0, 3, 0) = m.d_out(0, 0, 4, 1) = 1;
    const std::vector<double> clean = m.gradients(back_end);
    k(0, 0, 30, 1) = v(0, 0, 31, 2) = q(0, 0, 3, 0) = m.d_out(0, 0, 4, 1) =
        back_end == 0 ? not_a_number : infinity;
    EXPECT_TRUE(same_bits(m.gradients(back_end), clean)) << back_end;
    EXPECT_THAT(m.tensors[0].gradient.first(15 * 6UL), Each(0));
    EXPECT_THAT(m.tensors[1].gradient.last(9 * 6UL), Each(0));
    EXPECT_THAT(m.tensors[2].gradient.last(9 * 3UL), Each(0));
  }
}

TEST_F(Masked, ANaNInAKeptGradientReachesItsKeys) {
  m.d_out(0, 0, 20, 1) = not_a_number;
  for (const std::size_t back_end : {0, 1}) {
    m.gradients(back_end);
    for (Index j = 0; j < 34; ++j) EXPECT_EQ(std::isnan(v.gradient(0, 0, j, 1)), j <= 5) << j;
  }
}

TEST_F(Masked, RowsWhoseLseIsHugeKeepTheirWeights) {
  Kokkos::deep_copy(bias, -1e300);  // every kept key then weighs the same
  for (const std::size_t back_end : {0, 1}) {
    m.gradients(back_end);
    double expected = 0;
    for (Index i = 15; i < 40; ++i) expected += m.d_out(0, 0, i, 0) / static_cast<double>(i - 14);
    EXPECT_NEAR(v.gradient(0, 0, 0, 0), expected, 1e-12);
  }
}

TEST(Backward, TakesAnyExtentOfZero) {
  for (const auto extent :
       {&Shape::batch, &Shape::queries, &Shape::keys, &Shape::width, &Shape::value_width}) {
    Shape shape = small;
    shape.*extent = 0;
    Model m(shape);
    m.use<OnCpu>(causal(source(m), m, m.v()), shape.output());
    m.expect_differences();
  }
}

TEST(Backward, KeepsTheRangeOfAFloatGradientOfFloat16) {
  const auto x = tabulate<float16>([](auto...) { return 1; }, 1, 1, 1, 4);
  const auto d_v = filled(1, 1, 1, 4);
  const auto out = filled(1, 1, 1, 4);
  const auto pipeline = source(x, x) | Softmax().lse(filled(1, 1, 1)) | Values(with_grad(x, d_v));
  run(host_instance(1), pipeline, out);
  backward(host_instance(1), pipeline, out,
           tabulate<float>([](auto...) { return 1e-10; }, 1, 1, 1, 4));
  EXPECT_FLOAT_EQ(d_v(0, 0, 0, 2), 1e-10F);
}

// A subview, or a parameter that is a View, would lose the gradient.
static_assert(!std::is_convertible_v<decltype(with_grad(Tensor<float>(), Tensor<float>())),
                                     const Tensor<float>&>);

TEST(Backward, RefusesBeforeItWrites) {
  Model m({1, 1, 1, 4, 4, 2, 2});
  const auto x = filled<double>(1, 1, 4, 2);
  const auto dx = filled<double>(1, 1, 4, 2);
  const auto out = filled<double>(1, 1, 4, 2);
  const auto d_out = filled<double>(1, 1, 4, 2);
  const auto message = [&](const auto& d_q, const auto& d_k, const auto& given) {
    return refusal_of([&] {
      backward(host_instance(1),
               causal(source(with_grad(x, d_q), with_grad(x, d_k)), m, with_grad(x, dx)), out,
               given);
    });
  };
  const Tensor<double, Memory> wide = filled<double>(1, 1, 5, 2);
  const Tensor<double, Memory> first(wide.data(), 1, 1, 4, 2);
  const Tensor<double, Memory> last(wide.data() + 2, 1, 1, 4, 2);
  EXPECT_THAT(message(wide, dx, d_out),
              HasSubstr("with_grad: the gradient has shape (1, 1, 5, 2), expected (1, 1, 4, 2)"));
  EXPECT_THAT(message(dx, dx, wide), HasSubstr("d_out has shape (1, 1, 5, 2)"));
  EXPECT_THAT(message(dx, x, d_out), HasSubstr("the gradient of k overlaps q of Scores"));
  EXPECT_THAT(message(out, dx, d_out), HasSubstr("the gradient of q overlaps out"));
  EXPECT_THAT(message(d_out, dx, d_out), HasSubstr("the gradient of q overlaps d_out"));
  EXPECT_THAT(message(first, last, d_out), HasSubstr("the gradient of q overlaps that of k"));
  EXPECT_TRUE(same_bits(array_of(dx), array_of(x)));
}

}  // namespace
}  // namespace heed::test
