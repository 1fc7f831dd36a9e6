#pragma once

#include <gmock/gmock.h>

#include <heed/heed.hpp>
#include <sstream>
#include <string>

#include "support/random.hpp"
#include "support/tensors.hpp"

namespace heed::test {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

using Default = Kokkos::DefaultExecutionSpace;
using Host = Kokkos::DefaultHostExecutionSpace;

/// In the default space's own memory, which the host of a GPU cannot read.
template <class T>
auto table_of(const auto& entry, auto... extents) {
  return Kokkos::create_mirror_view_and_copy(Default::memory_space(),
                                             tabulate<T>(entry, Index{extents}...));
}

template <class T = float>
auto random_tensor(Index items, Index heads, Index rows, Index width, double amplitude = 1) {
  Random random(static_cast<std::uint64_t>(rows * width + heads));
  return table_of<T>([&](auto...) { return amplitude * random.real(); }, items, heads, rows, width);
}

/// Every kind of stage that hoists, with padding and grouped heads.
struct Windowed {
  Windowed(Index tokens, Index width, double amplitude = 1)
      : q(random_tensor(2, 2, tokens, width, amplitude)),
        k(random_tensor(2, 1, tokens, width, amplitude)),
        v(random_tensor(2, 1, tokens, 3)),
        lengths(table_of<int>([&](Index item) { return tokens / (item + 1); }, 2)),
        lse(table_of<float>([](auto...) { return 0; }, 2, 2, tokens)) {}

  auto pipeline(int window = 100, int offset = 0) const {
    using namespace placeholders;
    const auto rope = Rope(Pairs::halves);
    return Scores(q | rope, k | rope).lengths(lengths).key_offset(offset).max_head_width<64>() |
           Modify(8 * score) | AlibiBias(alibi_slopes(2)) |
           Mask(k_pos <= q_pos && (q_pos - k_pos < window || k_index < 4)) | Softmax().lse(lse) |
           Values(v);
  }

  decltype(random_tensor(0, 0, 0, 0)) q, k, v;
  Kokkos::View<int*, Kokkos::LayoutRight> lengths;
  Kokkos::View<float***, Kokkos::LayoutRight> lse;
};

/// Given scores of rank 2 gain `gains[places[query, key]]`, under a mask that reads the score.
inline auto gathered(Index size, const auto& place_of, double threshold) {
  using namespace placeholders;
  const auto scores = table_of<float>([](Index i, Index j) { return noise(i, j); }, size, size);
  const auto gains = named_table("Gains", "gains", table_of<float>([](Index n) { return n; }, 5));
  const auto places = table_of<int>(place_of, size, size);
  return Scores(scores) | Mask(score > threshold) |
         Bias(lookup(gains, lookup(places, q_pos, k_pos)));
}

}  // namespace heed::test
