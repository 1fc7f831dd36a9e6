// What Heed made of a variant, what it looks like, and whether it is right.

#include <Kokkos_Random.hpp>
#include <fstream>
#include <heed/heed.hpp>
#include <iostream>

using namespace heed;
using namespace heed::placeholders;

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const Tensor<float> q("q", 1, 2, 512, 8);
  const Tensor<float> k("k", 1, 1, 512, 8);
  const Tensor<float> v("v", 1, 1, 512, 8);
  const Kokkos::Random_XorShift64_Pool<> random(1);
  for (const auto& x : {q, k, v}) Kokkos::fill_random(x, random, -1.F, 1.F);

  const auto mine = SoftCap(30) | AlibiBias(alibi_slopes(2)) |
                    Mask(k_pos <= q_pos && (q_pos - k_pos < 256 || k_pos < 4)) | Softmax();
  const auto pipeline = Scores(q, k) | mine | Values(v);

  explain(pipeline);
  draw(pipeline, {.head = 1});
  if (argc > 1) std::ofstream(argv[1]) << to_svg(mine, {.tokens = 1'000'000});

  const Verdict verdict = verify(pipeline);
  std::cout << verdict.message() << '\n';
  return verdict ? 0 : 1;
}
