// A generation loop on a paged cache. Its steps give the rows of one run on all the tokens.

#include <Kokkos_Random.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <heed/heed.hpp>
#include <utility>

using namespace heed;

namespace {

constexpr int heads = 8;
constexpr int kv_heads = 2;
constexpr int width = 64;
constexpr int prompt = 100;
constexpr int tokens = 128;
constexpr int page = 16;

/// Stands for what a model's projections give.
Tensor<float> projected(int its_heads, int seed) {
  Tensor<float> x("x", 1, its_heads, tokens, width);
  Kokkos::fill_random(x, Kokkos::Random_XorShift64_Pool<>(seed), -1.F, 1.F);
  return x;
}

/// The page of each run of 16 tokens. A server would take them from a list of free ones.
auto page_numbers() {
  const Kokkos::View<int**, Kokkos::HostSpace> table("pages", 1, tokens / page);
  for (int n = 0; n < tokens / page; ++n) table(0, n) = tokens / page - 1 - n;
  return Kokkos::create_mirror_view_and_copy(Kokkos::DefaultExecutionSpace(), table);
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
  const auto q = projected(heads, 1);
  const auto k = projected(kv_heads, 2);
  const auto v = projected(kv_heads, 3);
  const Tensor<float> out("out", 1, heads, tokens, width);
  const auto rope = Rope(Pairs::halves);
  const auto variant = SlidingWindow(48) | CausalMask() | Softmax();

  const auto page_table = page_numbers();
  const auto keys = Paged(Tensor<float>("k", tokens / page, kv_heads, page, width), page_table);
  const auto values = Paged(Tensor<float>("v", tokens / page, kv_heads, page, width), page_table);
  const Kokkos::View<int*> lengths("lengths", 1);

  for (int begin = 0, end = prompt; end <= tokens; begin = end++) {  // the prompt, then each token
    const auto latest = [&](const Tensor<float>& x) {
      return Kokkos::subview(x, Kokkos::ALL, Kokkos::ALL, std::pair(begin, end), Kokkos::ALL);
    };
    Kokkos::deep_copy(lengths, end);
    append(latest(k) | rope, latest(v), keys, values, lengths);
    run(Scores(latest(q) | rope, keys).cache_lengths(lengths) | variant | Values(values),
        latest(out));
  }

  const Tensor<float> at_once("at once", 1, heads, tokens, width);
  run(Scores(q | rope, k | rope) | variant | Values(v), at_once);
  const float difference = greatest_difference(out, at_once);
  std::printf("%d steps differ from one run by %.1e\n", tokens - prompt, difference);
  return difference < 1e-5F ? 0 : 1;
}
