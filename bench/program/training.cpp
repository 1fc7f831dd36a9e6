#include <cmath>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#include "fixed.hpp"

namespace bench {
namespace {

using namespace heed;

/// The sum of the products of two arrays' entries, and the root of that of their squares.
struct InnerProduct {
  InnerProduct(const Buffer& first, const Buffer& second)
      : x(first.view<Usual>().data()), y(second.view<Usual>().data()) {
    Kokkos::parallel_reduce("inner product", first.array().size(), *this, sum, size);
    size = std::sqrt(size);
  }

  KOKKOS_FUNCTION void operator()(std::int64_t n, double& sums, double& squares) const {
    const double term = double{static_cast<float>(x[n])} * static_cast<float>(y[n]);
    sums += term;
    squares += term * term;
  }

  const Usual* x;
  const Usual* y;
  double sum = 0;
  double size = 0;
};

/// The output is linear in V, and does not change if Q grows as K shrinks. `d.out` is its gradient.
void check_identities(const Operands& x, const Operands& d) {
  const auto expect_equal = [](const InnerProduct& a, const InnerProduct& b) {
    const double tolerance = on_gpu ? 1e-2 : 1e-4;
    if (!(std::abs(a.sum - b.sum) < tolerance * (a.size + b.size)))
      throw std::runtime_error("the gradients are wrong");
  };
  expect_equal({x.v, d.v}, {x.out, d.out});
  expect_equal({x.q, d.q}, {x.k, d.k});
}

struct Passes {
  std::function<void()> forward;
  std::function<void()> backward;
  double kept_pairs;
};

/// With gradients for Q, K and V. Both passes are checked.
template <int Width>
Passes passes_of(const Shape& shape, const auto& variant) {
  const Operands x(detail::element_of<Usual>, shape);
  const Operands d(detail::element_of<Usual>, shape);
  randomise(d.out.array(), 4);
  const Kokkos::View<float***, Kokkos::LayoutRight> lse("lse", shape.batches, shape.heads,
                                                        shape.queries);
  const auto learned = [&](Buffer Operands::* operand) {
    return with_grad((x.*operand).view<Usual>(), (d.*operand).view<Usual>());
  };
  const auto pipeline =
      Scores(learned(&Operands::q), learned(&Operands::k)).template max_head_width<Width>() |
      variant | Softmax().lse(lse) | Values(learned(&Operands::v));
  Passes passes{[=] { run(pipeline, x.out.view<Usual>()); },
                [=] { backward(pipeline, x.out.view<Usual>(), d.out.view<Usual>()); },
                static_cast<double>(detail::count_tiles(Space(), pipeline).kept_pairs)};
  passes.forward();
  passes.backward();
  Kokkos::fence();
  insist_on(verdict_on(pipeline, x.out.array()));
  check_identities(x, d);
  return passes;
}

/// A row for the backward pass, at 10 flops a pair and feature, and one for both, at 14.
template <int Width>
void add_passes(Rows& rows, const std::string& name, const Shape& shape, const auto& variant) {
  const auto add_row = [&](const std::string& title, bool both) {
    rows.push_back({in_usual_type(title), [=](const Options& options) {
                      const Passes passes = passes_of<Width>(shape, variant);
                      const auto call = [=] {
                        if (both) passes.forward();
                        passes.backward();
                      };
                      return as_flops(call, (both ? 14 : 10) * Width * passes.kept_pairs, options);
                    }});
  };
  add_row("backward_" + name, false);
  add_row("train_" + name, true);
}

}  // namespace

void add_training(Rows& rows) {
  using Table = Kokkos::View<float**>;
  const auto table = with_grad(randomised(Table("table", 8, 257)), Table("d_table", 8, 257));
  add_passes<128>(rows, "causal", {batch_unit, 8, 8, 2048, 2048, 128}, CausalMask());
  add_passes<128>(rows, "one_head", {batch_unit, 1, 1, 4096, 4096, 128}, CausalMask());
  add_passes<64>(rows, "alibi", {batch_unit, 8, 8, 4096, 4096, 64},
                 AlibiBias(alibi_slopes(8)) | CausalMask());
  add_passes<64>(rows, "relative", {batch_unit, 8, 8, 2048, 2048, 64}, RelativeBias(table, 128));
}

}  // namespace bench
