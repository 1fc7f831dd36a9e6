// A float gradient of a float16 call's output may lie outside the range of float16.

#include <cstddef>
#include <vector>

#include "hazards/common.hpp"

namespace heed::test {
namespace {

template <class Target>
std::vector<std::vector<double>> gradients_over(double size) {
  Random random(9);
  const auto x = random_view<float16>(random, 1, 2, 20, 16);
  const auto sized = [&](auto...) { return size * random.real(); };
  const auto d_out = tabulate<float>(sized, 1, 2, 20, 16);
  const auto d_lse = tabulate<float>(sized, 1, 2, 20);
  const auto out = filled(1, 2, 20, 16);
  const auto d_x = filled(1, 2, 20, 16);
  const auto d_positions = filled(20, 16);
  const auto d_sinks = filled(2);
  const auto positions = AddPositions(with_grad(constant(0, 20, 16), d_positions));
  const auto learned = with_grad(x, d_x);
  const auto pipeline = Scores(learned, learned).template max_head_width<64>() |
                        Softmax().lse(filled(1, 2, 20)).sinks(with_grad(constant(0, 2), d_sinks)) |
                        Values(learned | positions);
  run(pipeline, out);
  Target::with(0, [&](const auto& back_end) {
    detail::backward_on(back_end, pipeline, out, detail::array_of(d_out), detail::array_of(d_lse),
                        nullptr);
  });
  return {entries_of(d_x), entries_of(d_positions), entries_of(d_sinks)};
}

TEST(LossScale, KeepsHugeAndTinyGradientsOnAGpu) {
  for (const double size : {1e-12, 1., 1e9}) {
    const auto expected = gradients_over<OnCpu>(size);
    const auto found = gradients_over<OnPortable>(size);
    for (std::size_t n = 0; n < expected.size(); ++n)
      EXPECT_THAT(found[n], testing::Pointwise(testing::DoubleNear(5e-3 * size), expected[n]));
  }
}

}  // namespace
}  // namespace heed::test
