#pragma once

#include <cstdint>

#include "heed/detail/dsl/support/range.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/dsl/tree/bounds.hpp"
#include "heed/detail/dsl/tree/value.hpp"

namespace heed::detail {

/// The pairs of some query rows with some key rows, in heads and sequences that share offsets.
struct Region {
  Range batches;
  Range heads;
  Range queries;
  Range keys;
  std::int64_t query_offset = 0;
  std::int64_t key_offset = 0;
  std::int64_t heads_per_kv_head = 1;
  std::int64_t first_key_index = 0;  ///< the k_index of key row 0

  HEED_DETAIL_FUNCTION bool empty() const {
    return batches.empty() || heads.empty() || queries.empty() || keys.empty();
  }

  HEED_DETAIL_FUNCTION Region with_keys(Range other) const {
    Region region = *this;
    region.keys = other;
    return region;
  }

  /// The inputs at one pair of the first head and sequence.
  template <class Real>
  HEED_DETAIL_FUNCTION Point<Real> point(std::int64_t query, std::int64_t key) const {
    return inputs<Real>(batches.begin, heads.begin, query, key);
  }

  /// Bounds on the inputs of a region that is not empty.
  template <class Real>
  HEED_DETAIL_FUNCTION Box<Real> box() const {
    const Point<Real> first = point<Real>(queries.begin, keys.begin);
    const Point<Real> last =
        inputs<Real>(batches.end - 1, heads.end - 1, queries.end - 1, keys.end - 1);
    Box<Real> box{{}, Interval<Real>::everything()};
    for (int i = 0; i < static_cast<int>(Input::score); ++i) {
      box.integers[i] = {first.integers[i], last.integers[i]};
    }
    return box;
  }

 private:
  template <class Real>
  HEED_DETAIL_FUNCTION Point<Real> inputs(std::int64_t batch, std::int64_t head, std::int64_t query,
                                          std::int64_t key) const {
    Point<Real> at{};
    at[Input::batch] = static_cast<std::int32_t>(batch);
    at[Input::head] = static_cast<std::int32_t>(head);
    at[Input::kv_head] = at[Input::head] / static_cast<std::int32_t>(heads_per_kv_head);
    at[Input::q_pos] = static_cast<std::int32_t>(query_offset + query);
    at[Input::k_pos] = static_cast<std::int32_t>(key_offset + key);
    at[Input::q_index] = static_cast<std::int32_t>(query);
    at[Input::k_index] = static_cast<std::int32_t>(first_key_index + key);
    return at;
  }
};

/// One of the three operands.
enum class Side { queries, keys, values };

/// The rows of an operand that a region uses, in its first sequence.
HEED_DETAIL_FUNCTION Tokens tokens_of(const Region& region, Side side) {
  if (side == Side::queries) return {region.batches.begin, region.queries, region.query_offset};
  return {region.batches.begin, region.keys, region.key_offset};
}

}  // namespace heed::detail
