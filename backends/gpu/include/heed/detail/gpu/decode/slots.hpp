#pragma once

// How decode is cut into tasks, and which calls need it.

#include <cstdint>

#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/gpu/common/task.hpp"

namespace heed::detail::gpu {

/// How the work on one head of K and V is divided among teams. A slot is one team's rows with one
/// split. The host cannot read the lengths, so every head of every sequence gets as many slots and
/// partials as the longest could need.
///
/// Items that share K and V come in bundles of as many as fit in a team. Within a bundle, a run of
/// items with the same lengths and offsets is stacked in the slots of its first, and the slots of
/// the others are idle. Each item keeps the splits that it would have alone, so no bit changes.
class DecodeSlots {
 public:
  /// A team has a multiple of `min_rows` rows, up to `max_rows`. Only `min_rows` affects the
  /// splits, and so the result's bits.
  DecodeSlots(const Problem& problem, int min_rows, int max_rows) : min_rows_(min_rows) {
    const std::int64_t group_size = problem.heads() / problem.kv_heads();
    const std::int64_t stack = group_size * min(problem.queries(), most_decoded_queries);
    // Most sequences of a ragged batch have one query, so teams are sized for that: idle warps
    // would crowd out other teams.
    const std::int64_t usual_stack = problem.is_ragged() ? group_size : stack;
    const std::int64_t teams = max<std::int64_t>(divide_up(usual_stack, max_rows), 1);
    if (!problem.is_ragged() && shares_cache(problem)) {
      const std::int64_t most = max<std::int64_t>(max_rows / stack, 1);
      bundle_ = static_cast<int>(divide_up(problem.batches(), divide_up(problem.batches(), most)));
    }
    team_rows_ = round_up(max<std::int64_t>(divide_up(bundle_ * usual_stack, teams), 1), min_rows);
    count_ = most_splits(problem.keys(), min_split_keys, row_groups(stack));
    partials_ = count_ * min(stack, min_rows_);
    heads_ = problem.batches() * problem.kv_heads();
    bundle_heads_ = divide_up(problem.batches(), bundle_) * problem.kv_heads();
    if (!problem.is_ragged() && !problem.query_lengths.values.is_present())
      count_ = count_ / row_groups(stack) * teams;
    if (bundle_ > 1) {
      item_rows_ = stack;
      partials_ = count_ * bundle_ * stack;
    }
  }

  HEED_DETAIL_FUNCTION std::int64_t count() const { return heads_ * count_; }
  int team_rows() const { return static_cast<int>(team_rows_); }

  /// Each head of K and V of a bundle has, for each split in turn, one for each row of each item.
  std::int64_t partials() const { return bundle_heads_ * partials_; }

  /// The combine kernel also clears those of a sequence's first rows that are not in use.
  HEED_DETAIL_FUNCTION HeadPartials partials_of(const Problem& problem, std::int64_t batch,
                                                std::int64_t head) const {
    const Region sequence = problem.sequence(batch);
    if (!is_decoded(problem, sequence)) return {};
    const Range all = problem.rows_of(batch);
    const std::int64_t first = first_partial(problem, sequence, head / sequence.heads_per_kv_head);
    return {Range{all.begin, all.begin + most_decoded_queries}.within(all), sequence.queries.size(),
            first + head % sequence.heads_per_kv_head * sequence.queries.size(),
            split_partials(sequence), static_cast<int>(splits(sequence))};
  }

  HEED_DETAIL_FUNCTION static std::int64_t stack_of(const Region& sequence) {
    return sequence.heads_per_kv_head * sequence.queries.size();
  }
  HEED_DETAIL_FUNCTION std::int64_t splits(const Region& sequence) const {
    return max<std::int64_t>(divide_up(sequence.keys.size(), split_keys(sequence)), 1);
  }

  /// The task of a slot, which has no rows if the slot is not in use. Teams that share a split have
  /// adjacent indices, so that they should run together and all but the first find its rows in L2.
  HEED_DETAIL_FUNCTION Task task(const Problem& problem, std::int64_t index) const {
    const Region sequence = clamped_sequence(problem, index / count_ / problem.kv_heads(), 0);
    const std::int64_t teams = max<std::int64_t>(divide_up(stack_of(sequence), team_rows_), 1);
    const std::int64_t split = index % count_ / teams;
    if (!is_decoded(problem, sequence) || split >= splits(sequence)) return {sequence, 0};
    const int items = stacked_items(problem, sequence);
    if (items == 0) return {sequence, 0};
    const std::int64_t first_row = index % count_ % teams * team_rows_;
    const std::int64_t first_key = sequence.keys.begin + split * split_keys(sequence);
    const std::int64_t kv_head = index / count_ % problem.kv_heads();
    const std::int64_t first_head = kv_head * sequence.heads_per_kv_head;
    Region pairs = sequence.with_keys(
        Range{first_key, first_key + split_keys(sequence)}.within(sequence.keys));
    pairs.batches.end = pairs.batches.begin + items;
    pairs.heads = {first_head, first_head + sequence.heads_per_kv_head};
    return {pairs,
            static_cast<int>(min(items * stack_of(sequence) - first_row, team_rows_)),
            static_cast<int>(first_partial(problem, sequence, kv_head) +
                             split * split_partials(sequence) + first_row),
            split == 0,
            highest<float>,
            static_cast<int>(first_row),
            seed_keys(sequence, pairs.keys)};
  }

 private:
  /// Enough keys to outweigh loading Q and writing a partial. Not tuned on a GPU.
  static constexpr std::int64_t min_split_keys = 256;

  /// How many of the smallest teams a stack would fill. Splits are that many times longer.
  HEED_DETAIL_FUNCTION std::int64_t row_groups(std::int64_t stack) const {
    return max<std::int64_t>(divide_up(stack, min_rows_), 1);
  }
  HEED_DETAIL_FUNCTION std::int64_t split_keys(const Region& sequence) const {
    return split_length(sequence.keys.size(), min_split_keys, row_groups(stack_of(sequence)));
  }

  /// That of a sequence's first row and first split, in one head of K and V.
  HEED_DETAIL_FUNCTION std::int64_t first_partial(const Problem& problem, const Region& sequence,
                                                  std::int64_t kv_head) const {
    const auto batch = static_cast<int>(sequence.batches.begin);
    return (batch / bundle_ * problem.kv_heads() + kv_head) * partials_ +
           batch % bundle_ * item_rows_;
  }

  /// The partials from one split to the next.
  HEED_DETAIL_FUNCTION std::int64_t split_partials(const Region& sequence) const {
    return bundle_ > 1 ? bundle_ * item_rows_ : stack_of(sequence);
  }

  /// How many items the slots of this one take: none, if it is stacked on an earlier one.
  HEED_DETAIL_FUNCTION int stacked_items(const Problem& problem, const Region& sequence) const {
    if (bundle_ == 1 || stack_of(sequence) != item_rows_) return 1;
    const auto batch = static_cast<int>(sequence.batches.begin);
    const int first = batch - batch % bundle_;
    const int end = min(first + bundle_, static_cast<int>(problem.batches()));
    if (!problem.varies_by_sequence()) return batch == first ? end - first : 0;
    int other = max(batch - 1, first);
    HEED_DETAIL_ROLLED
    for (; other < end; ++other) {
      const auto differs = [&](const PerSequence& setting) {
        return setting.get(other, 0) != setting.get(batch, 0);
      };
      const bool is_alike = !(differs(problem.key_lengths) || differs(problem.key_starts) ||
                              differs(problem.query_lengths) || differs(problem.query_offsets) ||
                              differs(problem.key_offsets));
      if (other < batch && is_alike) return 0;
      if (other > batch && !is_alike) break;
    }
    return other - batch;
  }

  /// The last few keys up to the first query's position, or none if the split holds that position.
  HEED_DETAIL_FUNCTION static Range seed_keys(const Region& sequence, Range split) {
    constexpr std::int64_t count = 4;
    if (sequence.keys.empty()) return {};
    const std::int64_t own =
        clamped(sequence.query_offset + sequence.queries.begin - sequence.key_offset,
                sequence.keys.begin, sequence.keys.end - 1);
    if (split.contains(own)) return {};
    return Range{own + 1 - count, own + 1}.within(sequence.keys);
  }

  std::int64_t min_rows_;
  std::int64_t team_rows_;
  std::int64_t heads_;          ///< of K and V, in all sequences
  std::int64_t count_;          ///< for each of those heads
  std::int64_t bundle_heads_;   ///< of K and V, in all bundles
  std::int64_t partials_;       ///< for each of those heads
  int bundle_ = 1;              ///< the items in a bundle
  std::int64_t item_rows_ = 0;  ///< in a bundle of several, those of an item with all its queries
};

/// A team's rows are a multiple of this.
template <class Mma>
inline constexpr int min_decode_rows =
    Mma::on_matrix_cores ? Mma::warp_rows : min_decode_warps<Mma>;

template <class Mma>
DecodeSlots decode_slots(const Problem& problem) {
  return {problem, min_decode_rows<Mma>, team_rows<Mma>};
}

/// The warps to launch: those that have rows, and any more that only copy.
template <class Mma, class Slots>
int decode_warps(const Slots& slots) {
  return max(slots.team_rows() / Mma::warp_rows, int{min_decode_warps<Mma>});
}

/// Whether some sequence may be decoded, as far as the host can tell.
inline bool needs_decode_kernel(const Problem& problem) {
  if (problem.query_batches() * problem.heads() * problem.queries() == 0) return false;
  if (problem.is_ragged() || problem.query_lengths.values.is_present()) return true;
  return is_decoded(
      problem,
      {.batches = {}, .heads = {}, .queries = {0, problem.queries()}, .keys = {0, problem.keys()}});
}

inline bool needs_prefill_kernel(const Problem& problem) {
  if (!may_decode(problem)) return true;
  return problem.varies_by_sequence() ? problem.queries() > few_queries
                                      : !is_decoded(problem, problem.sequence(0));
}

}  // namespace heed::detail::gpu
