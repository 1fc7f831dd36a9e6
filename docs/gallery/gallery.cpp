// Draws the built-in stages into a folder: scripts/run docs/gallery/gallery.cpp docs/gallery

#include <cmath>
#include <filesystem>
#include <fstream>
#include <heed/heed.hpp>
#include <iostream>

using namespace heed;
using namespace heed::placeholders;

namespace {

template <class T, class Entry>
auto vector_of(int length, const Entry& entry) {
  Kokkos::View<T*, Kokkos::HostSpace> view("vector", length);
  for (int i = 0; i < length; ++i) view(i) = static_cast<T>(entry(i));
  return view;
}

template <class T, class Entry>
auto matrix_of(int rows, int columns, const Entry& entry) {
  Kokkos::View<T**, Kokkos::HostSpace> view("matrix", rows, columns);
  for (int i = 0; i < rows * columns; ++i)
    view(i / columns, i % columns) = static_cast<T>(entry(i / columns, i % columns));
  return view;
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  if (argc != 2) {
    std::cerr << "usage: gallery FOLDER\n";
    return 2;
  }
  using Host = Kokkos::DefaultHostExecutionSpace;
  bool failed = false;
  const auto save = [&](const std::string& name, const auto& variant, const DrawOptions& options) {
    const auto path = std::filesystem::path(argv[1]) / (name + ".svg");
    if (std::ofstream(path) << to_svg(Host(), variant, options) << std::flush) return;
    std::cerr << "cannot write " << path << '\n';
    failed = true;
  };
  const DrawOptions usual{.tokens = 2048};

  save("causal", CausalMask(), usual);
  save("window", CausalMask() | SlidingWindow(512), usual);
  save("dilated", DilatedWindow(300, 64), {.tokens = 1024});
  save("prefix", CausalMask() || PrefixMask(640), usual);
  save("chunks", ChunkMask(512), usual);
  const int edges[] = {0, 700, 900, 1600, 2048};
  const auto ids = document_ids(vector_of<int>(5, [&](int n) { return edges[n]; }));
  save("documents", DocumentMask(ids) | CausalMask(), usual);
  save("neighborhood", NeighborhoodMask(16, 64, 5), {.tokens = 1024});
  const auto blocks = matrix_of<bool>(16, 16, [](int i, int j) { return i == j || j % 5 == 0; });
  save("blocks", BlockMask(blocks, 128), usual);
  const Tensor<int, Host> chosen("chosen", 1, 1, 1024, 3);
  for (int i = 0; i < 1024; ++i) {
    chosen(0, 0, i, 1) = i / 64;
    chosen(0, 0, i, 2) = (i / 32 * 7) % (i / 64 + 1);
  }
  save("selected", SelectedKeys(chosen, 64) | CausalMask(), {.tokens = 1024});
  const auto ring = matrix_of<bool>(2048, 2048, [](int i, int j) {
    return std::abs(std::hypot(i - 1024, j - 1024) - 700) < 220;
  });
  save("dense_mask", DenseMask(ring), {});

  const auto alibi = AlibiBias(alibi_slopes<float, Host>(8));
  save("alibi", alibi | CausalMask(), {.tokens = 2048, .head = 3});
  const auto wave = vector_of<float>(49, [](int t) { return std::cos((t - 24) * 0.3); });
  save("relative", RelativeBias(wave, 24), {.tokens = 64, .cells = 32});
  const auto numbers = matrix_of<float>(32, 1, [](int bucket, int) { return bucket; });
  save("buckets", BucketedBias(numbers), {.tokens = 256});
  const auto hills =
      matrix_of<float>(32, 32, [](int i, int j) { return std::sin(i / 5.0) * std::sin(j / 5.0); });
  save("dense_bias", DenseBias(hills), {});
  save("soft_cap", alibi | SoftCap(30) | CausalMask(), {.tokens = 2048, .head = 3});

  save("million", Mask(k_pos <= q_pos && (q_pos - k_pos < 131072 || k_pos < 4)),
       {.tokens = 1'000'000});
  return failed ? 1 : 0;
}
