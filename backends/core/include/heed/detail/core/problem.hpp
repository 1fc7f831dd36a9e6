#pragma once

// One call's operands, shapes and positions, without their types.

#include <cmath>
#include <cstdint>
#include <initializer_list>

#include "heed/detail/core/storage.hpp"
#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/tree/bounds.hpp"
#include "heed/detail/dsl/tree/value.hpp"

namespace heed::detail {

/// [begin, end)
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  HEED_DETAIL_FUNCTION std::int64_t size() const { return end - begin; }
  HEED_DETAIL_FUNCTION bool empty() const { return end <= begin; }
  HEED_DETAIL_FUNCTION bool contains(std::int64_t i) const { return begin <= i && i < end; }
  bool operator==(const Range&) const = default;

  /// The part within `other`, which may be empty but is not reversed.
  HEED_DETAIL_FUNCTION Range within(Range other) const {
    const std::int64_t first = clamped(begin, other.begin, other.end);
    return {first, clamped(end, first, other.end)};
  }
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
  std::int64_t first_key_index = 0;  ///< the k_index of key row 0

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
    at[Input::k_index] = static_cast<std::int32_t>(first_key_index + key);
    return at;
  }
};

/// An integer for each batch item: one number for all, a View, or not set.
struct PerSequence {
  const char* setter = nullptr;  ///< null if not set
  std::int64_t number = 0;
  Array values;

  HEED_DETAIL_FUNCTION std::int64_t get(std::int64_t batch, std::int64_t otherwise) const {
    if (setter == nullptr) return otherwise;
    return values.is_present() ? values.integer(batch) : number;
  }
};

/// Where a pipeline stops, and so what its output takes. An operand that runs alone stands as Q.
enum class Stop { operand, scores, weights, output };

/// Whether K and V are plain Views of Q's type. `either` leaves it to run time.
enum class Caching { plain, stored, either };

/// What a kernel needs to know of a pipeline's type, besides its formula.
template <class T, class OutElement, bool GivenScores, Stop StopsAt, bool Pointwise = false,
          Caching Caches = Caching::plain>
struct KernelTraits {
  using Element = T;
  using Out = OutElement;
  static constexpr bool given = GivenScores;
  static constexpr Stop stop = StopsAt;
  static constexpr bool pointwise = Pointwise;
  static constexpr Caching caching = Caches;
  static constexpr bool elementwise = given && stop == Stop::scores;

  template <class Other, Caching OtherCaching>
  using With = KernelTraits<T, Other, GivenScores, StopsAt, Pointwise, OtherCaching>;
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

inline constexpr std::int64_t max_head_dim = 1024;

/// Where one machine's rows stand among those of all machines.
struct Shard {
  std::int64_t first = 0;
  std::int64_t others = 0;  ///< how many rows the rest have
};

/// A gradient that `backward` writes.
struct Target {
  const char* name;  ///< of its operand or table
  Array array;
  bool written = false;
};

struct Problem {
  Array q;  ///< given with `k`, or else
  Array k;
  Array scores;  ///< this is
  Array v;
  Array out;
  Array lse;  ///< indexed (0, batch, head, query)
  /// If given, `lse` takes only a row's peak, and this its sum of e^(score - peak). Beside a huge
  /// peak, the logarithm of that would be lost.
  Array totals;
  Array sinks;
  Array value_table;   ///< (0, head or 0, row, feature): a pair's value gains one of its rows
  Storage storage[3];  ///< for each Side
  Array query_starts;  ///< if given, Q has one item, of which these cut out a run of rows for each
  Shard query_shard;
  Shard key_shard;
  bool skips_cache_steps = false;   ///< whether K and V have been through their steps
  const Target* targets = nullptr;  ///< for the host only: what else the call writes
  std::int64_t target_count = 0;
  double scale = 1;
  std::int64_t head_dim_limit = max_head_dim;  ///< of q, k and v
  Stop stop = Stop::scores;
  bool pointwise = false;  ///< whether the final scores are the weights, with no softmax
  /// If not negative, K is a table that every item uses whole, and the settings below speak of this
  /// many other keys.
  std::int64_t positioned_keys = -1;
  PerSequence query_offsets;
  PerSequence key_offsets;
  PerSequence key_starts;
  PerSequence key_lengths;
  PerSequence query_lengths;

  HEED_DETAIL_FUNCTION const Array& source() const { return q.is_present() ? q : scores; }
  HEED_DETAIL_FUNCTION std::int64_t batches() const {
    return is_ragged() ? query_starts.extent[3] - 1 : query_batches();
  }
  /// The first extent of Q and the output.
  HEED_DETAIL_FUNCTION std::int64_t query_batches() const { return source().extent[0]; }
  HEED_DETAIL_FUNCTION bool is_ragged() const { return query_starts.is_present(); }
  HEED_DETAIL_FUNCTION std::int64_t heads() const { return source().extent[1]; }
  HEED_DETAIL_FUNCTION std::int64_t queries() const { return source().extent[2]; }
  HEED_DETAIL_FUNCTION std::int64_t keys() const {
    return q.is_present() ? stored(Side::keys).rows() : scores.extent[3];
  }
  HEED_DETAIL_FUNCTION std::int64_t total_keys() const { return keys() + key_shard.others; }
  HEED_DETAIL_FUNCTION std::int64_t total_queries() const {
    return queries() + query_shard.others;
  }
  /// Of the output.
  std::int64_t columns() const {
    return stop == Stop::operand ? q.extent[3] : stop == Stop::output ? v.extent[3] : keys();
  }
  HEED_DETAIL_FUNCTION std::int64_t kv_heads() const {
    if (k.is_present()) return k.extent[1];
    return v.is_present() ? v.extent[1] : heads();
  }

  HEED_DETAIL_FUNCTION const Array& operand(Side side) const {
    return side == Side::queries ? q : side == Side::keys ? k : v;
  }

  HEED_DETAIL_FUNCTION Stored stored(Side side) const {
    return {operand(side), storage[static_cast<int>(side)]};
  }

  /// Puts a plain array in the place of an operand.
  void replace(Side side, const Array& array) {
    (side == Side::queries ? q : side == Side::keys ? k : v) = array;
    storage[static_cast<int>(side)] = {};
  }

  /// Lets K or V of one batch item serve every item. Beside a ragged Q that takes pages or key
  /// lengths: otherwise K is more likely packed as Q is, which is a mistake.
  void broadcast_caches() {
    for (const Side side : {Side::keys, Side::values}) {
      if (!operand(side).is_present() || stored(side).sequences() != 1 || batches() < 0) continue;
      auto& [pages, scales] = storage[static_cast<int>(side)];
      if (pages.is_present()) {
        pages.extent[2] = batches();
        pages.stride[2] = 0;
      } else if (!is_ragged() || key_lengths.setter != nullptr) {
        (side == Side::keys ? k : v).extent[0] = batches();
        if (scales.is_present() && scales.extent[1] == 1) scales.extent[1] = batches();
      }
    }
  }

  /// Whether K or V is anything but a plain array of the source's type.
  bool has_stored_cache() const {
    const auto is_stored = [this](Side side) {
      return operand(side).is_present() &&
             (!stored(side).storage.is_plain() || operand(side).element != source().element);
    };
    return is_stored(Side::keys) || is_stored(Side::values);
  }

  HEED_DETAIL_FUNCTION bool varies_by_sequence() const {
    return is_ragged() || query_offsets.values.is_present() || key_offsets.values.is_present() ||
           key_starts.values.is_present() || key_lengths.values.is_present() || query_lengths.values.is_present();
  }

  /// The first query row of an item of a ragged batch, or the end of the last.
  HEED_DETAIL_FUNCTION std::int64_t first_row(std::int64_t batch) const {
    return batch == 0 ? 0 : clamped<std::int64_t>(query_starts.integer(batch), 0, queries());
  }

  /// The rows of the output that an item must write, in use or not.
  HEED_DETAIL_FUNCTION Range rows_of(std::int64_t batch) const {
    if (!is_ragged()) return {0, queries()};
    return {first_row(batch),
            batch + 1 == batches() ? queries() : max(first_row(batch), first_row(batch + 1))};
  }

  /// The last item for which `key(item)`, which rises, is at most `most`.
  template <class Key>
  HEED_DETAIL_FUNCTION std::int64_t last_sequence(const Key& key, std::int64_t most) const {
    Range sequences{0, batches()};
    while (sequences.size() > 1) {
      const std::int64_t middle = sequences.begin + sequences.size() / 2;
      (key(middle) <= most ? sequences.begin : sequences.end) = middle;
    }
    return sequences.begin;
  }

  /// The item that has a row of Q.
  HEED_DETAIL_FUNCTION std::int64_t sequence_with(std::int64_t query_batch, std::int64_t row) const {
    if (!is_ragged()) return query_batch;
    return last_sequence([this](std::int64_t batch) { return first_row(batch); }, row);
  }

  /// The pairs in use of one batch item. Lengths are clamped, for they may not have been checked.
  HEED_DETAIL_FUNCTION Region sequence(std::int64_t batch) const {
    const auto count = [batch](const PerSequence& setting, std::int64_t otherwise, std::int64_t most) {
      return clamped<std::int64_t>(setting.get(batch, otherwise), 0, most);
    };
    const auto sum = [](std::int64_t a, std::int64_t b) {
      return static_cast<std::int64_t>(modular(a) + modular(b));
    };
    // Settings speak of whole sequences. These are the rows at which the item's would begin.
    const std::int64_t first_query = is_ragged() ? first_row(batch) : -query_shard.first;
    const std::int64_t first_key = -key_shard.first;
    const std::int64_t rows = is_ragged()
                                  ? max<std::int64_t>(first_row(batch + 1) - first_query, 0)
                                  : total_queries();
    const std::int64_t query_length = count(query_lengths, rows, rows);
    const bool of_table = positioned_keys >= 0;
    const std::int64_t capacity = of_table ? positioned_keys : total_keys();
    const std::int64_t key_length = count(key_lengths, capacity, capacity);
    const Range in_use{first_key + count(key_starts, 0, key_length), first_key + key_length};
    const std::int64_t key_offset = key_offsets.get(batch, 0);
    const std::int64_t last_tokens = sum(key_offset, key_length - query_length);
    Region region;  // nvcc 13 crashes on a designated initialiser with these values
    region.batches = {batch, batch + 1};
    region.heads = {0, heads()};
    region.queries = Range{first_query, first_query + query_length}.within({0, queries()});
    region.keys = of_table ? Range{0, keys()} : in_use.within({0, keys()});
    region.query_offset = sum(query_offsets.get(batch, last_tokens), -first_query);
    region.key_offset = sum(key_offset, -first_key);
    region.heads_per_kv_head = heads() == 0 ? 1 : heads() / kv_heads();
    region.first_key_index = key_shard.first;
    return region;
  }

  /// The pairs in use of one head of one item.
  HEED_DETAIL_FUNCTION Region sequence(std::int64_t batch, std::int64_t head) const {
    Region region = sequence(batch);
    region.heads = {head, head + 1};
    return region;
  }

  /// Records a row's softmax, if it is wanted. A row with no weight has a `total` of 0.
  template <class Real>
  HEED_DETAIL_FUNCTION void write_statistics(std::int64_t batch, std::int64_t head, std::int64_t row,
                                      Real peak, Real total) const {
    if (!lse.is_present()) return;
    if (totals.is_present()) totals.set_real(0, batch, head, row, total);
    lse.set_real(0, batch, head, row,
                 totals.is_present() ? peak
                 : total == 0   ? lowest<Real>
                                : peak + std::log(total));
  }
};

}  // namespace heed::detail
