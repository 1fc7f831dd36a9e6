#pragma once

// What an indexer might choose.

#include <algorithm>
#include <cstdint>
#include <heed/benchmark.hpp>
#include <random>
#include <vector>

namespace bench {

/// Causal attention in which each query names, for each KV head, its own block and earlier ones at
/// random: `count` in all, or as many as there are.
inline auto selected_keys(const heed::Shape& shape, std::int64_t count, std::int64_t block) {
  const Kokkos::View<int****, Kokkos::LayoutRight> indices("indices", 1, shape.kv_heads,
                                                           shape.queries, count);
  const auto on_host = Kokkos::create_mirror_view(indices);
  Kokkos::deep_copy(on_host, -1);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  for (std::int64_t head = 0; head < shape.kv_heads; ++head) {
    std::vector<int> earlier;
    for (std::int64_t query = 0; query < shape.queries; ++query) {
      const auto own = std::max<std::int64_t>(shape.keys - shape.queries + query, 0) / block;
      while (std::ssize(earlier) < own) earlier.push_back(static_cast<int>(earlier.size()));
      on_host(0, head, query, 0) = static_cast<int>(own);
      for (std::int64_t n = 0; n < std::min(count - 1, own); ++n) {
        std::swap(earlier[n], earlier[std::uniform_int_distribution(n, own - 1)(random)]);
        on_host(0, head, query, n + 1) = earlier[n];
      }
    }
  }
  Kokkos::deep_copy(indices, on_host);
  return heed::SelectedKeys(indices, block) | heed::CausalMask();
}

}  // namespace bench
