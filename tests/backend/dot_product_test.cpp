// Both passes in bfloat16 by a dot product. The laws take the forward pass further.

#include "support/dot_product.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <heed/instruction_set.hpp>

#include "backend/make_subject.hpp"
#include "backend/variants.hpp"
#include "support/filled.hpp"
#include "support/targets.hpp"

namespace heed::test {
namespace {

class InPairs : public testing::Test {
 protected:
  struct Passes {
    Result forward;
    Gradients backward;
    std::int64_t forward_count;
    std::int64_t backward_count;
  };

  static Passes run_both(const Trial& trial, const Array& d_out) {
    const Shape& shape = trial.shape;
    const auto narrow = [](const Array& x) { return tensor_of<bfloat16>(x); };
    const auto [d_q, d_k, d_v] = std::tuple(narrow(trial.q), narrow(trial.k), narrow(trial.v));
    const auto out = narrow(d_out);
    const auto lse = filled(shape.batch, shape.heads, shape.queries);
    const auto scores = Scores(with_grad(narrow(trial.q), d_q), with_grad(narrow(trial.k), d_k));
    const auto pipeline =
        variants::Window::apply(positioned(scores.scale(trial.scale), trial), trial) |
        Softmax().lse(lse) | Values(with_grad(narrow(trial.v), d_v));
    const auto host = host_instance(trial.threads);
    WithDotProduct::take_count();
    run(host, pipeline, out);
    host.fence();
    const std::int64_t forward_count = WithDotProduct::take_count();
    backward(host, pipeline, out, narrow(d_out));
    host.fence();
    return {{array_of(out), array_of(lse)},
            {array_of(d_q), array_of(d_k), array_of(d_v), {}},
            forward_count,
            WithDotProduct::take_count()};
  }

  Trial windowed(const Shape& shape, int window) {
    Trial trial = make_trial(form, shape, random);
    trial.parameters.reach = window;
    return trial;
  }

  Passes expect_accurate(const Trial& trial, const Array& d_out) const {
    Passes found = run_both(trial, d_out);
    EXPECT_TRUE(is_accurate(form, trial, found.forward));
    const Gradients precise = differentiate(trial, form.definition(trial), d_out);
    const Gradients naive = differentiate(trial, form.definition(trial), d_out, form.element);
    for (Array Gradients::* const of : {&Gradients::q, &Gradients::k, &Gradients::v})
      expect_gradient("a gradient", found.backward.*of, precise.*of, naive.*of, form.element);
    return found;
  }

  void scale(Array& array, int exponent) const {
    for (double& x : array.values()) x = form.element.round(std::ldexp(x, exponent));
  }

  const WithDotProduct in_use;
  const Form form = form_of<variants::Window, bfloat16>();
  Random random = random_for_this_test();
};

TEST_F(InPairs, EveryProductOfPrefillDecodeAndBackwardIsMade) {
  ASSERT_NE(cpu_bfloat16_instruction(), nullptr);
  for (const Shape& shape : {Shape{1, 2, 1, 50, 70, 6, 10}, {1, 16, 1, 2, 70, 6, 10}}) {
    const Passes found =
        expect_accurate(windowed(shape, 1000), random.array(shape.output(), form.element));
    const Index pairs = shape.heads * shape.queries * shape.keys;
    EXPECT_EQ(found.forward_count, pairs * (6 + 10));
    EXPECT_EQ(found.backward_count, pairs * (3 * 6 + 2 * 10));
  }
}

TEST_F(InPairs, GradientsKeepTheirBitsOnAnyThreadsAndBesideAMaskedNaN) {
  for (const Shape& shape : {Shape{2, 4, 2, 211, 300, 33, 17}, {1, 24, 1, 3, 1200, 64, 5}}) {
    Trial trial = windowed(shape, 37);
    const Array d_out = random.array(shape.output(), form.element);
    const Passes clean = expect_accurate(trial, d_out);
    trial.threads = 5;
    const Index masked = shape.keys - shape.queries - 37;
    trial.k(0, 0, masked, 1) = trial.v(0, 0, masked, 1) = not_a_number;
    const Passes spoiled = run_both(trial, d_out);
    EXPECT_TRUE(same_bits(spoiled.forward, clean.forward));
    for (Array Gradients::* const of : {&Gradients::q, &Gradients::k, &Gradients::v})
      EXPECT_TRUE(same_bits(spoiled.backward.*of, clean.backward.*of));
  }
}

/// Scores in float and by the dot product then differ by more than the exponential's whole range.
TEST_F(InPairs, DecodeKeepsAHugeScoreUnderABiasOfPosition) {
  constexpr Index heads = 32, keys = 600, width = 128;
  const Array q = random.array({1, heads, 1, width}, form.element, 0x1p15);
  const Array v = random.array({1, 1, keys, 4}, form.element);
  Array k = random.array({1, 1, keys, width}, form.element);
  for (Index n = 0; n < 16 * width; ++n)
    k(0, 0, keys - 1 - n / width, n % width) = q(0, n / width, 0, n % width);
  const Tensor<bfloat16, Memory> out("out", 1, heads, 1, 4);
  run(host_instance(2),
      Scores(tensor_of<bfloat16>(q), tensor_of<bfloat16>(k)) | Bias(0.01 * placeholders::k_pos) |
          Softmax() | Values(tensor_of<bfloat16>(v)),
      out);
  Kokkos::fence();
  EXPECT_GT(WithDotProduct::take_count(), 0);
  for (Index head = 0; head < 16; ++head)
    EXPECT_EQ(array_of(out)(0, head, 0, 3), v(0, 0, keys - 1 - head, 3));
}

TEST_F(InPairs, NothingIsLostWhereTheInstructionWouldFlush) {
  struct Exponents {
    int q, k, v, d_out;
  };
  for (const Exponents& by : {Exponents{-124, 124, 0, 0},
                              {120, -120, 0, 0},
                              {0, 0, -124, 100},
                              {0, 0, 0, -122},
                              {0, 0, -60, -60},
                              {0, 0, 0, 100}}) {
    SCOPED_TRACE(testing::Message() << by.q << " " << by.v << " " << by.d_out);
    Trial trial = windowed({1, 1, 1, 40, 60, 8, 8}, 20);
    Array d_out = random.array(trial.shape.output(), form.element);
    scale(trial.q, by.q);
    scale(trial.k, by.k);
    scale(trial.v, by.v);
    scale(d_out, by.d_out);
    expect_accurate(trial, d_out);
  }
}

}  // namespace
}  // namespace heed::test
