#pragma once

// Checks of the lengths, offsets, starts and page tables in device memory, by the same rules that
// the host applies to those it can read.

#include <cstdint>

#include "heed/detail/core/device_fault.hpp"
#include "heed/detail/core/operand_job.hpp"
#include "heed/detail/core/problem.hpp"

namespace heed::detail::gpu {

/// The threads that share one sequence's pages or positions.
inline constexpr std::int64_t threads_per_sequence = 128;

/// The rules that `run` and `append` share. Each reports what it finds wrong.
class SettingRules {
 public:
  SettingRules() = default;
  SettingRules(const Batch& sequences, const char* stage, const char* key_offset)
      : starts(culprit_named(stage, "starts")),
        query_lengths(culprit_named(stage, sequences.query_lengths.setter)),
        key_lengths(culprit_named(stage, sequences.key_lengths.setter)),
        key_offsets(culprit_named(stage, key_offset)) {}

  HEED_DETAIL_FUNCTION void expect(const Culprit& setting, std::int64_t batch, std::int64_t found,
                                   std::int64_t least, std::int64_t most) const {
    if (found < least || found > most)
      faults->report({DeviceFault::Cause::setting, setting, batch, found, least, most});
  }

  /// Checks that every position is below 2^31 in magnitude.
  HEED_DETAIL_FUNCTION void expect_offset(const Culprit& setting, const Tokens& tokens) const {
    constexpr std::int64_t most = highest<std::int32_t>;
    expect(setting, tokens.batch, tokens.offset, -most, most - (tokens.rows.end - 1));
  }

  /// Checks that a sequence's rows of Q follow those of the previous sequence, and hold its
  /// queries.
  HEED_DETAIL_FUNCTION void expect_queries(const Batch& sequences, std::int64_t batch) const {
    std::int64_t rows = sequences.total_queries();
    if (sequences.is_ragged()) {
      if (batch == 0) expect(starts, 0, sequences.query_starts.integer(0), 0, 0);
      expect(starts, batch + 1, sequences.query_starts.integer(batch + 1),
             sequences.first_row(batch), sequences.queries());
      rows = max<std::int64_t>(sequences.first_row(batch + 1) - sequences.first_row(batch), 0);
    }
    expect(query_lengths, batch, sequences.query_lengths.get(batch, 0), 0, rows);
  }

  /// Checks that a sequence's n-th page is in the pool.
  HEED_DETAIL_FUNCTION bool expect_page(const OperandRows& cache, Side side, std::int64_t batch,
                                        std::int64_t n) const {
    const std::int64_t page = cache.storage.pages.integer(n, batch);
    if (page == cache.block(batch, n)) return true;
    faults->report({DeviceFault::Cause::page, page_table_of(side), batch, page, 0,
                    cache.entries.extent[0] - 1, n});
    return false;
  }

  HEED_DETAIL_FUNCTION static Culprit page_table_of(Side side) {
    return culprit_named("Paged", side == Side::keys ? "page_table of k" : "page_table of v");
  }

  FaultSlot* faults = nullptr;
  Culprit starts;
  Culprit query_lengths;
  Culprit key_lengths;
  Culprit key_offsets;
};

/// The kernel for a call of `run` or `backward`, with `threads_per_sequence` indices for each
/// sequence.
struct CheckSettings {
  explicit CheckSettings(const Problem& call)
      : sequences(call.as_batch()),
        entries{call.k, call.v},
        storage{call.stored(Side::keys).storage, call.stored(Side::values).storage},
        rules(call, "Scores", "key_offset"),
        key_starts(culprit_named("Scores", "key_starts")),
        query_offsets(culprit_named("Scores", "query_offset")) {}

  explicit CheckSettings(const OperandJob& job)
      : sequences(job.as_batch()),
        rules(job, "run", "offset"),
        query_offsets(culprit_named("run", "offset")) {}

  bool is_needed() const {
    return sequences.varies_by_sequence() || storage[0].pages.is_present() ||
           storage[1].pages.is_present();
  }

  HEED_DETAIL_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t batch = index / threads_per_sequence;
    const std::int64_t thread = index % threads_per_sequence;
    const std::int64_t capacity = sequences.total_keys();
    const std::int64_t length = sequences.key_lengths.get(batch, 0);
    if (thread == 0) {
      rules.expect(rules.key_lengths, batch, length, 0, capacity);
      rules.expect(key_starts, batch, sequences.key_starts.get(batch, 0), 0, capacity);
      rules.expect_queries(sequences, batch);
    }
    const Region sequence = sequences.sequence(batch);
    if (sequence.empty() || length > capacity) return;  // a bad length is reported above
    if (thread == 0) {
      rules.expect_offset(rules.key_offsets, tokens_of(sequence, Side::keys));
      rules.expect_offset(query_offsets, tokens_of(sequence, Side::queries));
    }
    check_pages(Side::keys, sequence, thread);
    check_pages(Side::values, sequence, thread);
  }

  HEED_DETAIL_FUNCTION void check_pages(Side side, const Region& sequence,
                                        std::int64_t thread) const {
    const int which = side == Side::keys ? 0 : 1;
    const OperandRows cache{entries[which], storage[which]};
    if (!cache.storage.pages.is_present()) return;
    const std::int64_t page_size = cache.entries.extent[2];
    for (std::int64_t n = sequence.keys.begin / page_size + thread;
         n * page_size < sequence.keys.end; n += threads_per_sequence) {
      if (!rules.expect_page(cache, side, sequence.batches.begin, n)) return;
    }
  }

  Batch sequences;
  Array entries[2];  ///< of K and V
  Storage storage[2];
  SettingRules rules;
  Culprit key_starts;
  Culprit query_offsets;
};

}  // namespace heed::detail::gpu
