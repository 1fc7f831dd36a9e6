#pragma once

// One call's operands, shapes and positions, without their types.

#include <cstdint>

#include "heed/dsl/support/array.hpp"
#include "heed/dsl/tree/bounds.hpp"
#include "heed/dsl/tree/value.hpp"

namespace heed::detail {

/// [begin, end)
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  HEED_DETAIL_FUNCTION std::int64_t size() const { return end - begin; }
  HEED_DETAIL_FUNCTION bool empty() const { return end <= begin; }
  HEED_DETAIL_FUNCTION bool contains(std::int64_t i) const { return begin <= i && i < end; }
  bool operator==(const Range&) const = default;
};

/// The pairs of some query rows with some key rows, in heads and batch items that share offsets.
struct Region {
  Range batches;
  Range heads;
  Range queries;
  Range keys;
  std::int64_t query_offset = 0;
  std::int64_t key_offset = 0;
  std::int64_t heads_per_kv_head = 1;

  HEED_DETAIL_FUNCTION bool empty() const {
    return batches.empty() || heads.empty() || queries.empty() || keys.empty();
  }

  HEED_DETAIL_FUNCTION Region with_keys(Range other) const {
    Region region = *this;
    region.keys = other;
    return region;
  }

  /// The inputs at one pair of the first head and item.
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
    at[Input::k_index] = static_cast<std::int32_t>(key);
    return at;
  }
};

/// An integer for each batch item: one number for all, a View, or not set.
struct PerItem {
  const char* setter = nullptr;  ///< null if not set
  std::int64_t number = 0;
  Array values;

  HEED_DETAIL_FUNCTION std::int64_t get(std::int64_t batch, std::int64_t otherwise) const {
    if (setter == nullptr) return otherwise;
    return values.given() ? values.integer(batch) : number;
  }
};

/// Where a pipeline stops, and so what its output takes. An operand that runs alone stands as Q.
enum class Stop { operand, scores, weights, output };

/// What a kernel needs to know of a pipeline's type, besides its formula.
template <class T, class OutElement, bool GivenScores, Stop StopsAt, bool Pointwise = false>
struct Signature {
  using Element = T;
  using Out = OutElement;
  static constexpr bool given = GivenScores;
  static constexpr Stop stop = StopsAt;
  static constexpr bool pointwise = Pointwise;
  static constexpr bool elementwise = given && stop == Stop::scores;
};

enum class Side { queries, keys, values };

/// Some rows of an operand, in one batch item.
struct Tokens {
  std::int64_t batch;
  Range rows;
  std::int64_t offset;  ///< the position of row 0
};

/// The rows of an operand that a region uses, in its first batch item.
HEED_DETAIL_FUNCTION Tokens tokens_of(const Region& region, Side side) {
  if (side == Side::queries) return {region.batches.begin, region.queries, region.query_offset};
  return {region.batches.begin, region.keys, region.key_offset};
}

inline constexpr std::int64_t max_head_width = 1024;

struct Problem {
  Array q;  ///< given with `k`, or else
  Array k;
  Array scores;  ///< this is
  Array v;
  Array out;
  Array lse;  ///< indexed (0, batch, head, query)
  Array sinks;
  Array value_table;  ///< (0, head or 0, row, feature): a pair's value gains one of its rows
  double scale = 1;
  std::int64_t max_width = max_head_width;  ///< of q, k and v
  Stop stop = Stop::scores;
  bool pointwise = false;  ///< whether the final scores are the weights, with no softmax
  /// If not negative, K is a table that every item uses whole, and the settings below speak of this
  /// many other keys.
  std::int64_t positioned_keys = -1;
  PerItem query_offsets;
  PerItem key_offsets;
  PerItem key_starts;
  PerItem key_lengths;
  PerItem query_lengths;

  HEED_DETAIL_FUNCTION const Array& source() const { return q.given() ? q : scores; }
  HEED_DETAIL_FUNCTION std::int64_t batches() const { return source().extent[0]; }
  HEED_DETAIL_FUNCTION std::int64_t heads() const { return source().extent[1]; }
  HEED_DETAIL_FUNCTION std::int64_t queries() const { return source().extent[2]; }
  HEED_DETAIL_FUNCTION std::int64_t keys() const {
    return q.given() ? k.extent[2] : scores.extent[3];
  }
  /// Of the output.
  std::int64_t columns() const {
    return stop == Stop::operand ? q.extent[3] : stop == Stop::output ? v.extent[3] : keys();
  }
  HEED_DETAIL_FUNCTION std::int64_t kv_heads() const {
    if (k.given()) return k.extent[1];
    return v.given() ? v.extent[1] : heads();
  }

  HEED_DETAIL_FUNCTION const Array& operand(Side side) const {
    return side == Side::queries ? q : side == Side::keys ? k : v;
  }

  bool varies_by_item() const {
    return query_offsets.values.given() || key_offsets.values.given() ||
           key_starts.values.given() || key_lengths.values.given() || query_lengths.values.given();
  }

  /// The pairs in use of one batch item. Lengths are clamped, for they may not have been checked.
  HEED_DETAIL_FUNCTION Region item(std::int64_t batch) const {
    const auto count = [batch](const PerItem& setting, std::int64_t otherwise, std::int64_t most) {
      return clamped<std::int64_t>(setting.get(batch, otherwise), 0, most);
    };
    const std::int64_t query_length = count(query_lengths, queries(), queries());
    const bool of_table = positioned_keys >= 0;
    const std::int64_t capacity = of_table ? positioned_keys : keys();
    const std::int64_t key_length = count(key_lengths, capacity, capacity);
    const std::int64_t key_offset = key_offsets.get(batch, 0);
    const auto last_tokens =
        static_cast<std::int64_t>(modular(key_offset) + modular(key_length - query_length));
    return {
        .batches = {batch, batch + 1},
        .heads = {0, heads()},
        .queries = {0, query_length},
        .keys = {of_table ? 0 : count(key_starts, 0, key_length), of_table ? keys() : key_length},
        .query_offset = query_offsets.get(batch, last_tokens),
        .key_offset = key_offset,
        .heads_per_kv_head = heads() == 0 ? 1 : heads() / kv_heads()};
  }

  /// The pairs in use of one head of one item.
  HEED_DETAIL_FUNCTION Region item(std::int64_t batch, std::int64_t head) const {
    Region region = item(batch);
    region.heads = {head, head + 1};
    return region;
  }
};

}  // namespace heed::detail
