#pragma once

// A problem without its numbers, which is all that the kernels' plans read.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/support/key_lists.hpp"

namespace schedule {

using namespace heed::detail;

struct Shape {
  std::int64_t batches, heads, kv_heads, queries, keys, width;
};

/// The keys that a query keeps. Neither end may fall from one query to the next.
using Band = std::function<Range(std::int64_t query)>;

struct Workload {
  std::string name;
  Shape shape;
  Band band;
  std::int64_t listed = 0;  ///< the blocks that each query names, if keys are selected
  std::int32_t block = 1;

  Problem problem() const {
    const auto operand = [&](std::int64_t heads, std::int64_t rows) {
      return packed_array<float>(nullptr, {shape.batches, heads, rows, shape.width});
    };
    Problem problem;
    problem.shape = {shape.batches, shape.heads, shape.kv_heads, RowWindow::whole(shape.queries),
                     RowWindow::whole(shape.keys)};
    problem.q = problem.out = operand(shape.heads, shape.queries);
    problem.k = problem.v = operand(shape.kv_heads, shape.keys);
    problem.stop = heed::detail::Stop::output;
    return problem;
  }

  /// Those of a region's keys that any of its queries keeps.
  Range kept_keys(const Region& pairs) const {
    return Range{band(pairs.queries.begin).begin, band(pairs.queries.end - 1).end}.within(
        pairs.keys);
  }

  /// Sorted lists for each KV head. As in heed-bench, a query names its own block and earlier ones
  /// at random.
  std::vector<std::int32_t> lists() const {
    std::vector<std::int32_t> all;
    std::mt19937 random(1);
    for (std::int64_t head = 0; head < shape.kv_heads; ++head) {
      std::vector<std::int32_t> earlier;
      for (std::int64_t query = 0; query < shape.queries; ++query) {
        const auto own = static_cast<std::size_t>(query / block);
        if (earlier.size() < own) earlier.push_back(static_cast<std::int32_t>(own) - 1);
        std::vector<std::int32_t> list(static_cast<std::size_t>(listed), no_block);
        list.back() = static_cast<std::int32_t>(own);
        for (std::size_t n = 0; n < std::min(list.size() - 1, own); ++n) {
          std::swap(earlier[n], earlier[n + random() % (own - n)]);
          list[n] = earlier[n];
        }
        std::ranges::sort(list);
        all.insert(all.end(), list.begin(), list.end());
      }
    }
    return all;
  }
};

}  // namespace schedule
