// Learns a bias for each distance by gradient descent, so that attention copies the token before.

#include <Kokkos_Random.hpp>
#include <cstdio>
#include <heed/heed.hpp>

using namespace heed;

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  constexpr int tokens = 64;
  constexpr int width = 16;
  constexpr int max_dist = 4;
  const auto tensor = [] { return Tensor<float>("x", 1, 1, tokens, width); };
  const auto x = tensor();
  const auto out = tensor();
  const auto d_out = tensor();
  Kokkos::fill_random(x, Kokkos::Random_XorShift64_Pool<>(1), -1.F, 1.F);
  const Kokkos::View<float*> table("table", 2 * max_dist + 1);
  const Kokkos::View<float*> d_table("d_table", 2 * max_dist + 1);
  const Kokkos::View<float***> lse("lse", 1, 1, tokens);

  const auto pipeline = Scores(x, x) | RelativeBias(with_grad(table, d_table), max_dist) |
                        CausalMask() | Softmax().lse(lse) | Values(x);
  float loss = 0;
  for (int step = 0; step <= 100; ++step) {
    run(pipeline, out);
    Kokkos::parallel_reduce(
        "loss", Kokkos::RangePolicy(1, tokens),
        KOKKOS_LAMBDA(int token, float& sum) {
          for (int f = 0; f < width; ++f) {
            const float error = out(0, 0, token, f) - x(0, 0, token - 1, f);
            d_out(0, 0, token, f) = 2 * error / tokens;
            sum += error * error / tokens;
          }
        },
        loss);
    backward(pipeline, out, d_out);  // fills d_table
    Kokkos::parallel_for("descend", table.size(), KOKKOS_LAMBDA(int n) { table(n) -= d_table(n); });
    if (step % 20 == 0) std::printf("step %3d: loss %.4f\n", step, loss);
  }
  return loss < 0.01F ? 0 : 1;
}
