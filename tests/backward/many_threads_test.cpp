// With far more threads than cores, tasks are cut finer and finish in any order. No bit may change.

#include <gtest/gtest.h>

#include <span>
#include <vector>

#include "backward/every_stage.hpp"
#include "backward/model.hpp"

namespace heed::test {
namespace {

/// Of the output and of all the gradients.
void expect_same_bits_on_many_threads(Model& model) {
  const auto results = [&](int threads) {
    model.forward_threads = threads;
    std::vector<double> all = model.gradients(0, threads - 1);
    all.insert(all.end(), model.out.data(), model.out.data() + model.out.size());
    return all;
  };
  const std::vector<double> alone = results(1);
  for (const int threads : {64, 192}) {
#ifdef KOKKOS_ENABLE_OPENMP
    ASSERT_EQ(host_instance(threads).concurrency(), threads);
#endif
    EXPECT_TRUE(same_bits(results(threads), alone)) << threads << " threads";
  }
}

TEST(ManyThreads, KeepTheBitsOfPrefillAndDecode) {
  for (const Shape& shape : {Shape{2, 2, 1, 210, 270, 2, 2}, Shape{2, 1, 1, 10, 2100, 2, 2}}) {
    Model model(shape);
    model.use<OnCpu>(every_stage::by_head_and_distance(model), shape.output());
    expect_same_bits_on_many_threads(model);
  }
}

TEST(ManyThreads, KeepTheBitsOfTablesThatHeadsShare) {
  Model model({2, 2, 1, 200, 200, 2, 2});
  model.use<OnCpu>(every_stage::by_row_and_pair(model), model.shape.output());
  expect_same_bits_on_many_threads(model);
}

TEST(ManyThreads, KeepTheBitsOfGatheringByBlock) {
  Model model({2, 4, 1, 1100, 100, 2, 2});
  model.use<OnCpu>(every_stage::selected_or_window(model, {32, Selection::Owner::kv_head}),
                   model.shape.output());
  expect_same_bits_on_many_threads(model);
}

/// The sequences have enough queries for several copies of dK and dV, the first for more.
class CopiedGradients : public testing::Test {
 protected:
  CopiedGradients() {
    model.use<OnCpu>(every_stage::source(model).query_lengths(lengths) |
                         (Selection{}.stage(model.shape) || SlidingWindow(20)) |
                         every_stage::holes() | model.softmax() | Values(model.v()),
                     model.shape.output());
  }

  Model model{{2, 16, 1, 270, 70, 3, 2}};
  decltype(vector_of<Index>({0})) lengths = vector_of<Index>({270, 140});
};

TEST_F(CopiedGradients, AreAccurateAndKeepTheirBitsOnManyThreads) {
  model.expect_differences();
  expect_same_bits_on_many_threads(model);
}

TEST_F(CopiedGradients, DoNotDependOnTheRestOfTheBatch) {
  const auto of_second_item = [&] {
    model.gradients(0);
    std::vector<double> all;
    for (const Model::Learned& tensor : model.tensors) {
      const std::span half = tensor.gradient.last(tensor.gradient.size() / 2);
      all.insert(all.end(), half.begin(), half.end());
    }
    return all;
  };
  const std::vector<double> beside_long = of_second_item();
  lengths(0) = 1;
  EXPECT_TRUE(same_bits(of_second_item(), beside_long));
}

}  // namespace
}  // namespace heed::test
