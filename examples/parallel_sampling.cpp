// Several samples continue one prompt. A step attends to the prompt, which is stored and read once,
// and to each sample's own tokens, and merges the two.

#include <Kokkos_Random.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <heed/heed.hpp>
#include <utility>

using namespace heed;

namespace {

constexpr int samples = 4;
constexpr int heads = 8;
constexpr int kv_heads = 2;
constexpr int width = 64;
constexpr int prompt = 600;
constexpr int sampled = 20;

/// Stands for what a model's projections give.
Tensor<float> projected(int items, int its_heads, int tokens, int seed) {
  Tensor<float> x("x", items, its_heads, tokens, width);
  Kokkos::fill_random(x, Kokkos::Random_XorShift64_Pool<>(seed), -1.F, 1.F);
  return x;
}

/// A cache in which each sample has a copy of the prompt before its own tokens.
Tensor<float> joined(const Tensor<float>& shared, const Tensor<float>& own) {
  Tensor<float> whole("whole", samples, kv_heads, prompt + sampled, width);
  const auto tokens = [](const Tensor<float>& x, int item, int begin, int end) {
    return Kokkos::subview(x, item, Kokkos::ALL, std::pair(begin, end), Kokkos::ALL);
  };
  for (int item = 0; item < samples; ++item) {
    Kokkos::deep_copy(tokens(whole, item, 0, prompt), tokens(shared, 0, 0, prompt));
    Kokkos::deep_copy(tokens(whole, item, prompt, prompt + sampled), tokens(own, item, 0, sampled));
  }
  return whole;
}

float greatest_difference(const Tensor<float>& first, const Tensor<float>& second) {
  const auto x = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), first);
  const auto y = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), second);
  float most = 0;
  for (std::size_t n = 0; n < x.size(); ++n)
    most = std::max(std::abs(x.data()[n] - y.data()[n]), most);
  return most;
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const auto q = projected(samples, heads, 1, 1);
  const auto prompt_k = projected(1, kv_heads, prompt, 2);
  const auto prompt_v = projected(1, kv_heads, prompt, 3);
  const auto own_k = projected(samples, kv_heads, sampled, 4);
  const auto own_v = projected(samples, kv_heads, sampled, 5);
  const Tensor<float> out("out", samples, heads, 1, width);
  const Tensor<float> own_out("own out", samples, heads, 1, width);
  const Kokkos::View<float***> lse("lse", samples, heads, 1);
  const Kokkos::View<float***> own_lse("own lse", samples, heads, 1);
  const auto variant = SlidingWindow(512);

  const int position = prompt + sampled - 1;
  run(Scores(q, prompt_k).query_offset(position) | variant | Softmax().lse(lse) | Values(prompt_v),
      out);
  run(Scores(q, own_k).key_offset(prompt) | variant | Softmax().lse(own_lse) | Values(own_v),
      own_out);
  merge(out, lse, own_out, own_lse, out, lse);

  const Tensor<float> on_copies("on copies", samples, heads, 1, width);
  run(Scores(q, joined(prompt_k, own_k)) | variant | Softmax() | Values(joined(prompt_v, own_v)),
      on_copies);
  const float difference = greatest_difference(out, on_copies);
  std::printf("%d samples on one prompt differ from those on copies by %.1e\n", samples,
              difference);
  return difference < 1e-5F ? 0 : 1;
}
