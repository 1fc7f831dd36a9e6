#pragma once

// Some learned tensors, a pipeline on them, and its gradients against central differences.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <heed/heed.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/oracle.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"
#include "support/tensors.hpp"

namespace heed::test {

class Model {
 public:
  explicit Model(const Shape& its_shape) : shape(its_shape) {}

  /// A random tensor that has a gradient.
  auto learned(const char* name, auto... extents) {
    const auto x = tabulate<double>([&](auto...) { return random_.real(); }, Index{extents}...);
    const auto dx = tabulate<double>([](auto...) { return not_a_number; }, Index{extents}...);
    tensors.push_back({name, {x.data(), x.size()}, {dx.data(), dx.size()}, [x, dx] {}});
    return with_grad(x, dx);
  }

  /// One that must have the operands' type.
  auto vectors(const char* name, auto... extents) { return learned(name, extents...); }
  auto q() { return learned("q", shape.batch, shape.heads, shape.queries, shape.width); }
  auto k() { return learned("k", shape.batch, shape.kv_heads, shape.keys, shape.width); }
  auto v() { return learned("v", shape.batch, shape.kv_heads, shape.keys, shape.value_width); }
  auto scores() { return learned("scores", shape.batch, shape.heads, shape.queries, shape.keys); }
  auto softmax() const { return Softmax().lse(lse); }

  /// Takes a pipeline, whose loss is a random multiple of each entry of its output and lse.
  template <class... Ons>
  void use(const auto& pipeline, const Extents& of_output) {
    out = tensor_of<double>(Array(of_output));
    d_out = tensor_of<double>(random_.array(of_output, double_format));
    forward = [=, this] {
      on_space(host_instance(forward_threads),
               [&](const auto& cpu) { detail::run_on(cpu, pipeline, out, nullptr); });
    };
    backwards = {
        {Ons::name, [=, this](int variety) {
           const detail::Array given = has_lse() ? detail::array_of(d_lse) : detail::Array{};
           Ons::with(variety, [&](const auto& back_end) {
             detail::backward_on(back_end, pipeline, out, detail::array_of(d_out), given, nullptr);
           });
         }}...};
  }

  /// All the gradients, end to end. They start as NaN.
  std::vector<double> gradients(std::size_t back_end, int variety = 0);

  /// Along a random direction in each tensor, on each back end; and that the bits do not vary.
  void expect_differences();

  bool has_lse() const { return lse.size() > 0 && lse(0, 0, 0) != unset; }

  struct Learned {
    std::string name;
    std::span<double> values;
    std::span<double> gradient;
    std::function<void()> owner;
  };

  const Shape shape;
  std::vector<Learned> tensors;
  Tensor<double, Memory> out, d_out;
  Kokkos::View<double***, Kokkos::LayoutRight, Memory> lse =
      tabulate<double>([](auto...) { return unset; }, shape.batch, shape.heads, shape.queries);
  Kokkos::View<double***, Kokkos::LayoutRight, Memory> d_lse =
      tabulate<double>([](Index b, Index h, Index i) { return noise(i, 5 * b + h); }, shape.batch,
                       shape.heads, shape.queries);
  int forward_threads = 2;
  std::function<void()> forward;
  std::vector<std::pair<const char*, std::function<void(int)>>> backwards;

 private:
  static constexpr double unset = 12345;

  std::vector<double> results();

  Random random_{1};
  Launches launches_;  ///< of the last backward pass
};

}  // namespace heed::test
