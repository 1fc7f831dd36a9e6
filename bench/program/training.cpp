// The rows of heed-bench on the backward pass.

#include <cmath>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#include "fixed.hpp"

namespace bench {
namespace {

using namespace heed;

/// The inner product of two arrays, `sum`, and the 2-norm of its terms, `size`, which is the scale
/// of its rounding error.
template <class T>
struct InnerProduct {
  InnerProduct(const Buffer& first, const Buffer& second)
      : x(first.view<T>().data()), y(second.view<T>().data()) {
    Kokkos::parallel_reduce("inner product", first.array().size(), *this, sum, size);
    size = std::sqrt(size);
  }

  KOKKOS_FUNCTION void operator()(std::int64_t n, double& sums, double& squares) const {
    const double term = double{static_cast<float>(x[n])} * static_cast<float>(y[n]);
    sums += term;
    squares += term * term;
  }

  const T* x;
  const T* y;
  double sum = 0;
  double size = 0;
};

/// Checks the gradients `d` of the operands `x` by two identities. The output is linear in V, so
/// <V, dV> = <O, dO>. It does not change if Q is scaled up and K down, so <Q, dQ> = <K, dK>.
template <class T>
void check_identities(const Operands& x, const Operands& d) {
  const auto expect_equal = [](const InnerProduct<T>& a, const InnerProduct<T>& b) {
    const double tolerance = sizeof(T) == 2 ? 1e-2 : 1e-4;
    if (!(std::abs(a.sum - b.sum) < tolerance * (a.size + b.size)))
      throw std::runtime_error("the gradients are wrong");
  };
  expect_equal({x.v, d.v}, {x.out, d.out});
  expect_equal({x.q, d.q}, {x.k, d.k});
}

struct Passes {
  /// The backward pass, which follows a forward one if `both`.
  std::function<void()> call(bool both) const {
    return [*this, both] {
      if (both) forward();
      backward();
    };
  }

  std::function<void()> forward;
  std::function<void()> backward;
  double kept_pairs;
};

/// With gradients for Q, K and V. Both passes are checked.
template <class T, int HeadDim>
Passes passes_of(const Shape& shape, const auto& variant) {
  const Operands x(detail::element_of<T>, shape);
  const Operands d(detail::element_of<T>, shape);
  randomise(d.out.array(), 4);
  const Kokkos::View<float***, Kokkos::LayoutRight> lse("lse", shape.batches, shape.heads,
                                                        shape.queries);
  const auto learned = [&](Buffer Operands::* operand) {
    return with_grad((x.*operand).template view<T>(), (d.*operand).template view<T>());
  };
  const auto pipeline =
      Scores(learned(&Operands::q), learned(&Operands::k)).template max_head_width<HeadDim>() |
      variant | Softmax().lse(lse) | Values(learned(&Operands::v));
  Passes passes{[=] { run(pipeline, x.out.view<T>()); },
                [=] { backward(pipeline, x.out.view<T>(), d.out.view<T>()); },
                static_cast<double>(detail::count_tiles(Space(), pipeline).kept_pairs)};
  passes.forward();
  passes.backward();
  Kokkos::fence();
  throw_if_wrong(verdict_on(pipeline, x.out.array()));
  check_identities<T>(x, d);
  return passes;
}

/// Adds a row for the backward pass, at 10 flops a pair and feature (five matrix products), and one
/// for both passes, at 14.
template <class T, int HeadDim>
void add_passes(Rows& rows, const std::string& name, const Shape& shape, const auto& variant) {
  const auto add_row = [&](const std::string& title, bool both) {
    const auto prepare = [=](const Options& options) {
      const Passes passes = passes_of<T, HeadDim>(shape, variant);
      std::function<void()> baseline;
      if constexpr (has_float_baseline<T>)
        baseline = passes_of<float, HeadDim>(shape, variant).call(both);
      const double flops = (both ? 14 : 10) * HeadDim * passes.kept_pairs;
      return as_flops(passes.call(both), detail::element_of<T>, flops, options, baseline);
    };
    rows.push_back({in_type<T>(title), prepare});
  };
  add_row("backward_" + name, false);
  add_row("train_" + name, true);
}

/// Adds a workload in the types of scripts/compare.
template <int HeadDim>
void add_trained(Rows& rows, const std::string& name, const Shape& shape, const auto& variant) {
  add_passes<DefaultElement, HeadDim>(rows, name, shape, variant);
  add_passes<bfloat16, HeadDim>(rows, name, shape, variant);
}

}  // namespace

void add_training(Rows& rows) {
  using Table = Kokkos::View<float**>;
  const auto table = with_grad(randomised(Table("table", 8, 257)), Table("d_table", 8, 257));
  add_trained<128>(rows, "causal", {default_batch, 8, 8, 2048, 2048, 128}, CausalMask());
  add_trained<64>(rows, "relative", {default_batch, 8, 8, 2048, 2048, 64},
                  RelativeBias(table, 128));
  add_passes<DefaultElement, 128>(rows, "one_head", {default_batch, 1, 1, 4096, 4096, 128},
                                  CausalMask());
  add_passes<DefaultElement, 64>(rows, "alibi", {default_batch, 8, 8, 4096, 4096, 64},
                                 AlibiBias(alibi_slopes(8)) | CausalMask());
}

}  // namespace bench
