#pragma once

// Softmax().row_max on any back end, against its definition.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "backend/variants.hpp"
#include "support/filled.hpp"
#include "support/random.hpp"
#include "support/targets.hpp"

namespace heed::test {

/// Causal ALiBi, whose scores creep up along the keys: a kernel that lets its maximum lag would
/// show. The first query of a prompt keeps no key. `softmax` is the normaliser, but for row_max.
template <class On, class T>
void expect_row_max(const auto& softmax) {
  for (const auto& [queries, keys] : {std::pair<Index, Index>(151, 150), {2, 1100}}) {
    Random random(keys);
    const Array q = random.array({1, 2, queries, 16}, format_of<T>);
    const Array k = random.array({1, 1, keys, 16}, format_of<T>);
    const auto slopes = vector_of({0.5F, 1.0F / 64});
    const auto out = filled<T>(1, 2, queries, 16);
    const auto row_max = filled(1, 2, queries);
    const auto pipeline = Scores(tensor_of<T>(q), tensor_of<T>(k)).template max_head_width<64>() |
                          AlibiBias(slopes) | CausalMask() | softmax.row_max(row_max) |
                          Values(tensor_of<T>(k));
    On::with(1, [&](const auto& back_end) { detail::run_on(back_end, pipeline, out, nullptr); });

    const Array found = array_of(row_max);
    const Array slope = array_of(slopes);
    for_each_row(q.extents(), [&, offset = keys - queries](Index, Index h, Index i) {
      double greatest = -infinity;
      for (Index j = 0; j <= i + offset; ++j) {
        double score = -slope(h, 0, 0) * static_cast<double>(i + offset - j);
        for (Index d = 0; d < 16; ++d) score += q(0, h, i, d) * k(0, 0, j, d) / 4;
        greatest = std::max(greatest, score);
      }
      EXPECT_TRUE(found(0, h, i) == greatest || std::abs(found(0, h, i) - greatest) < 1e-4)
          << found(0, h, i) << " for " << greatest << " at head " << h << ", query " << i;
    });
  }
}

}  // namespace heed::test
