#pragma once

// The other built-in score and mask stages, two at a time, in the form of variants.hpp.

#include <algorithm>
#include <heed/heed.hpp>
#include <string_view>

#include "backend/user_variants.hpp"

namespace heed::test::variants {

/// By the first distance of each of T5's buckets that hold several, for 32 buckets up to 128.
inline Index bucket_from(Index exact, std::initializer_list<Index> firsts, Index distance) {
  return distance < exact
             ? distance
             : exact - 1 +
                   std::ranges::count_if(firsts, [&](Index first) { return first <= distance; });
}

struct BucketsInChunks {
  static constexpr std::string_view name = "BucketsInChunks";
  static auto apply(const auto& source, const Trial& t) {
    const auto prefix = tabulate<int>([](Index b) { return 3 + 70 * b; }, t.shape.batch);
    return source | BucketedBias(tabulate<float>(noise, 32, t.shape.heads)) |
           (ChunkMask(t.parameters.reach) || PrefixMask(prefix));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const Index bucket =
        (at.k_pos > at.q_pos ? 16 : 0) +
        bucket_from(8, {8, 12, 16, 23, 32, 46, 64, 91}, std::abs(at.k_pos - at.q_pos));
    return keep_if(floor_div(at.q_pos, p.reach) == floor_div(at.k_pos, p.reach) ||
                       at.k_pos < 3 + 70 * at.batch,
                   s + noise(bucket, at.head));
  }
};

struct DilatedBuckets {
  static constexpr std::string_view name = "DilatedBuckets";
  static auto apply(const auto& source, const Trial& t) {
    return source | BucketedBias(tabulate<float16>(noise, 32, t.shape.heads), Buckets::one_way) |
           (DilatedWindow(Index{2} * t.parameters.reach, 3) || PrefixMask(2));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const Index back = at.q_pos - at.k_pos;
    const Index bucket =
        bucket_from(16, {16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113},
                    std::max<Index>(back, 0));
    return keep_if((std::abs(back) < Index{2} * p.reach && back % 3 == 0) || at.k_pos < 2,
                   s + noise(bucket, at.head));
  }
};

/// The bias is broadcast over the batch and the queries.
struct Neighbours {
  static constexpr std::string_view name = "Neighbours";
  static constexpr bool tabulates_positions = true;
  static constexpr Index height = 170, width = 13;
  static Index side(const Parameters& p) { return p.reach % width + 1; }
  static auto apply(const auto& source, const Trial& t) {
    const auto bias = tabulate<float>([](Index h, Index, Index j) { return noise(h, j); },
                                      t.shape.heads, 1, t.shape.keys);
    return source | DenseBias(bias) | NeighborhoodMask(height, width, side(t.parameters));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const auto within = [&](Index query, Index key, Index extent) {
      Index first = query - side(p) / 2;
      while (first < 0) ++first;
      while (first + side(p) > extent) --first;
      return first <= key && key - first < side(p);
    };
    return keep_if(within(at.q_pos / width, at.k_pos / width, height) &&
                       within(at.q_pos % width, at.k_pos % width, width),
                   s + noise(at.head, at.k_index));
  }
};

/// Blocks for each head, and a matrix for each batch item.
struct Blocks {
  static constexpr std::string_view name = "Blocks";
  static constexpr bool reads_query_rows = true;
  static constexpr bool tabulates_positions = true;
  static bool marked(Index h, Index row, Index column) {
    return noise(row + 100 * h, column) > -0.5;
  }
  static auto apply(const auto& source, const Trial& t) {
    const Index count = t.position_end() / t.parameters.reach + 1;
    const auto kept = [&](Index b, Index, Index i, Index j) {
      return t.parameters.dense_mask(i + b, j);
    };
    return source |
           BlockMask(tabulate<std::uint8_t>(marked, t.shape.heads, count, count),
                     t.parameters.reach) |
           DenseMask(tabulate<bool>(kept, t.shape.batch, 1, t.shape.queries, t.shape.keys));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(marked(at.head, at.q_pos / p.reach, at.k_pos / p.reach) &&
                       p.dense_mask(at.q_index + at.batch, at.k_index),
                   s);
  }
};

}  // namespace heed::test::variants
