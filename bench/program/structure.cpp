// The rows of heed-bench on single stages, expensive biases, masks and very long sequences.

#include <cstddef>
#include <cstdint>
#include <string>

#include "fixed.hpp"

namespace bench {
namespace {

using namespace heed;
using namespace heed::placeholders;

/// A View of `entry(n)` in the memory of the default space.
template <class T, class Entry>
Kokkos::View<T*> tabulated(std::size_t size, const Entry& entry) {
  const Kokkos::View<T*, Kokkos::HostSpace> table("table", size);
  for (std::size_t n = 0; n < size; ++n) table(n) = static_cast<T>(entry(static_cast<int>(n)));
  return Kokkos::create_mirror_view_and_copy(Space::memory_space(), table);
}

void add_stage_costs(Rows& rows) {
  const Shape shape{default_batch, 8, 8, 2048, 2048, 128};
  const auto add_stage = [&](const std::string& name, const auto& variant,
                             const auto&... on_q_and_k) {
    add(rows, "over_causal/" + name, [=] {
      return against(attention<DefaultElement, 128>(shape, CausalMask() | variant, on_q_and_k...),
                     attention<DefaultElement, 128>(shape, CausalMask() | Softmax()));
    });
  };
  const auto table = [](std::size_t height, std::size_t width) {
    return randomised(Kokkos::View<DefaultElement**, Kokkos::LayoutRight>("table", height, width));
  };
  add_stage("rope", Softmax(), Rope(Pairs::halves));
  add_stage("rope_tables", Softmax(),
            Rope(Pairs::adjacent).tables(table(2048, 64), table(2048, 64)));
  const auto by_row = randomised(
      Kokkos::View<DefaultElement***, Kokkos::LayoutRight>("table", default_batch, 2048, 64));
  add_stage("qk_norm_mrope", Softmax(),
            RmsNorm(randomised(Kokkos::View<float*>("weight", 128)), 1e-6),
            Rope(Pairs::halves).tables(by_row, by_row));
  add_stage("sinks", Softmax().sinks(randomised(Kokkos::View<float*>("sinks", 8))));
  add_stage("sigmoid", Sigmoid(-7.6));
  add_stage("dropout", Softmax() | Dropout(0.1, 1));
  add_stage("shaw",
            RelativeKeys(table(33, 128), 16) | Softmax() | RelativeValues(table(33, 128), 16));
}

void add_expensive_biases(Rows& rows) {
  const Shape shape{default_batch, 8, 8, 2048, 2048, 64};
  const auto add_bias = [&](const std::string& name, const auto& bias) {
    add(rows, "over_dense/" + name, [=] {
      return against(attention<DefaultElement, 64>(shape, bias | Softmax()),
                     attention<DefaultElement, 64>(shape, Softmax()));
    });
  };
  const auto wave = [](double rate) { return cos(rate * (head + 1) * (q_pos - k_pos)); };
  add_bias("t5", BucketedBias(randomised(Kokkos::View<float**>("table", 32, 8))));
  add_bias("log", Bias(-0.1 * (head + 1) * log(1 + abs(q_pos - k_pos))));
  add_bias("cosines",
           Bias(wave(1) + wave(0.3) + wave(0.1) + wave(0.03) + wave(0.01) + wave(0.003)));
}

constexpr int mask_tokens = 4096;

void add_masks(Rows& rows) {
  const auto add_mask = [&](const std::string& name, const auto& mask) {
    add_in_full<DefaultElement, 64>(rows, "mask/" + name,
                                    {default_batch, 8, 8, mask_tokens, mask_tokens, 64},
                                    mask | Softmax());
  };
  add_mask("chequers", Mask((q_pos / 300 + k_pos / 300) % 3 == 0));
  add_mask("stripes", Mask(abs(q_pos - k_pos) % 1024 < 300));
  add_mask("two_bands", Mask(where(q_pos < 2000, abs(q_pos + k_pos - 4000) < 200,
                                   !(k_pos < 700 || k_pos >= 1100))));

  const auto labels = tabulated<int>(mask_tokens, [](int n) { return n / 350 * 7 % 5; });
  add_mask("labels", Mask(lookup(labels, q_pos) == lookup(labels, k_pos)));

  const auto marked = [](int i, int j) { return (i / 256 * 5 + j / 256 * 3) % 4 == 0; };
  const auto matrix = [=](int block) {
    const int side = mask_tokens / block;
    const auto flat =
        tabulated<bool>(static_cast<std::size_t>(side) * static_cast<std::size_t>(side),
                        [=](int n) { return marked(n / side * block, n % side * block); });
    const Kokkos::View<bool**, Kokkos::LayoutRight> marks("marks", side, side);
    Kokkos::deep_copy(Kokkos::View<bool*>(marks.data(), marks.size()), flat);
    return marks;
  };
  add_mask("blocks", BlockMask(matrix(256), 256));
  add_mask("matrix", DenseMask(matrix(1)));
}

void add_long_sequences(Rows& rows) {
  const auto add_growth = [&](const std::string& name, const auto& variant_for) {
    add(rows, "ten_times_longer/" + name, [=] {
      const auto subject = [&](std::int64_t length) {
        return attention<DefaultElement, 64>(
            {1, 1, 1, length, length, 64},
            variant_for(static_cast<std::size_t>(length)) | CausalMask() | Softmax());
      };
      return against(subject(1'000'000), subject(100'000));
    });
  };
  add_growth("window", [](std::size_t) { return SlidingWindow(512) || PrefixMask(4); });
  add_growth("documents", [](std::size_t length) {
    return DocumentMask(tabulated<int>(length, [](int n) { return n / 700; }));
  });
  if constexpr (!on_gpu)
    add_growth("alibi", [](std::size_t) {
      return AlibiBias(tabulated<float>(1, [](int) { return 0.25; }));
    });
}

}  // namespace

void add_structure(Rows& rows) {
  add_stage_costs(rows);
  add_expensive_biases(rows);
  add_masks(rows);
  add_long_sequences(rows);
}

}  // namespace bench
