#pragma once

#include <cstdint>

#include "heed/detail/core/region.hpp"
#include "heed/detail/dsl/support/array.hpp"

namespace heed::detail {

/// An integer for each sequence: one number for all, a View, or not set.
struct PerSequence {
  const char* setter = nullptr;  ///< null if not set
  std::int64_t number = 0;
  Array values;

  HEED_DETAIL_FUNCTION std::int64_t get(std::int64_t batch, std::int64_t otherwise) const {
    if (setter == nullptr) return otherwise;
    return values.is_present() ? values.integer(batch) : number;
  }
};

/// The `count` rows that an array holds, from row `first` of the `total` that lengths and positions
/// speak of.
struct RowWindow {
  static RowWindow whole(std::int64_t rows) { return {0, rows, rows}; }

  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t total = 0;
};

struct BatchShape {
  std::int64_t query_batches = 0;  ///< the first extent of Q, which is 1 if the batch is ragged
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  RowWindow queries;
  RowWindow keys;
};

/// The sequences of a call: which of their rows are in use, and at which positions. It is the base
/// of each kind of job, which adds the arrays.
struct Batch {
  BatchShape shape;
  Array query_starts;  ///< present if the batch is ragged: the first row of Q of each sequence
  PerSequence query_offsets;
  PerSequence key_offsets;
  PerSequence key_starts;
  PerSequence key_lengths;
  PerSequence query_lengths;

  HEED_DETAIL_FUNCTION bool is_ragged() const { return query_starts.is_present(); }

  /// The number of sequences.
  HEED_DETAIL_FUNCTION std::int64_t batches() const {
    return is_ragged() ? query_starts.extent[3] - 1 : query_batches();
  }

  HEED_DETAIL_FUNCTION std::int64_t query_batches() const { return shape.query_batches; }
  HEED_DETAIL_FUNCTION std::int64_t heads() const { return shape.heads; }
  HEED_DETAIL_FUNCTION std::int64_t kv_heads() const { return shape.kv_heads; }
  HEED_DETAIL_FUNCTION std::int64_t queries() const { return shape.queries.count; }
  HEED_DETAIL_FUNCTION std::int64_t keys() const { return shape.keys.count; }
  HEED_DETAIL_FUNCTION std::int64_t total_queries() const { return shape.queries.total; }
  HEED_DETAIL_FUNCTION std::int64_t total_keys() const { return shape.keys.total; }

  HEED_DETAIL_FUNCTION bool varies_by_sequence() const {
    return is_ragged() || query_offsets.values.is_present() || key_offsets.values.is_present() ||
           key_starts.values.is_present() || key_lengths.values.is_present() ||
           query_lengths.values.is_present();
  }

  /// The first query row of a sequence of a ragged batch, or the end of the last.
  HEED_DETAIL_FUNCTION std::int64_t first_row(std::int64_t batch) const {
    return batch == 0 ? 0 : clamped<std::int64_t>(query_starts.integer(batch), 0, queries());
  }

  /// The rows of the output that a sequence must write, in use or not.
  HEED_DETAIL_FUNCTION Range rows_of(std::int64_t batch) const {
    if (!is_ragged()) return {0, queries()};
    return {first_row(batch),
            batch + 1 == batches() ? queries() : max(first_row(batch), first_row(batch + 1))};
  }

  /// The last sequence for which `key(sequence)`, which rises, is at most `most`.
  template <class Key>
  HEED_DETAIL_FUNCTION std::int64_t last_sequence(const Key& key, std::int64_t most) const {
    Range sequences{0, batches()};
    while (sequences.size() > 1) {
      const std::int64_t middle = sequences.begin + sequences.size() / 2;
      (key(middle) <= most ? sequences.begin : sequences.end) = middle;
    }
    return sequences.begin;
  }

  /// The sequence that has a row of Q.
  HEED_DETAIL_FUNCTION std::int64_t sequence_with(std::int64_t query_batch,
                                                  std::int64_t row) const {
    if (!is_ragged()) return query_batch;
    return last_sequence([this](std::int64_t batch) { return first_row(batch); }, row);
  }

  /// The pairs in use of one sequence. Lengths are clamped, for they may not have been checked.
  HEED_DETAIL_FUNCTION Region sequence(std::int64_t batch) const {
    const auto count = [batch](const PerSequence& setting, std::int64_t otherwise,
                               std::int64_t most) {
      return clamped<std::int64_t>(setting.get(batch, otherwise), 0, most);
    };
    const auto sum = [](std::int64_t a, std::int64_t b) {
      return static_cast<std::int64_t>(modular(a) + modular(b));
    };
    // Settings count from the start of a whole sequence. These are the rows of the arrays at which
    // it starts. They are negative if the arrays hold only a later window of it.
    const std::int64_t first_query = is_ragged() ? first_row(batch) : -shape.queries.first;
    const std::int64_t first_key = -shape.keys.first;
    const std::int64_t rows =
        is_ragged() ? max<std::int64_t>(first_row(batch + 1) - first_query, 0) : total_queries();
    const std::int64_t query_length = count(query_lengths, rows, rows);
    const std::int64_t key_length = count(key_lengths, total_keys(), total_keys());
    const Range in_use{first_key + count(key_starts, 0, key_length), first_key + key_length};
    const std::int64_t key_offset = key_offsets.get(batch, 0);
    const std::int64_t last_tokens = sum(key_offset, key_length - query_length);
    Region region;  // nvcc 13 crashes on a designated initialiser with these values
    region.batches = {batch, batch + 1};
    region.heads = {0, heads()};
    region.queries = Range{first_query, first_query + query_length}.within({0, queries()});
    region.keys = in_use.within({0, keys()});
    region.query_offset = sum(query_offsets.get(batch, last_tokens), -first_query);
    region.key_offset = sum(key_offset, -first_key);
    region.heads_per_kv_head = heads() == 0 ? 1 : heads() / kv_heads();
    region.first_key_index = shape.keys.first;
    return region;
  }

  /// The pairs in use of one head of one sequence.
  HEED_DETAIL_FUNCTION Region sequence(std::int64_t batch, std::int64_t head) const {
    Region region = sequence(batch);
    region.heads = {head, head + 1};
    return region;
  }

  /// The batch without the rest of its job, for another job to copy.
  const Batch& as_batch() const { return *this; }
};

}  // namespace heed::detail
