#pragma once

// How a decoded sequence is cut into tasks. The queries of all the heads that share a KV head are
// stacked as rows. A head group is as many of those heads as fit in `max_decode_rows`, and a task
// is one group with one split of the keys. A small page is read fastest from end to end, so with
// small pages a group may span several KV heads.
//
// Where items share K and V, a task stacks the rows of several. Each of them keeps the splits and
// the tiles that it would have alone, so that stacking changes no bit.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// The most query rows in a task, and the most keys in a tile. Both are tuning values.
inline constexpr std::int64_t max_decode_rows = 128;
inline constexpr std::int64_t max_decode_keys = 128;
/// The shortest split, a tuning value. Each split costs a partial to write and to combine.
inline constexpr std::int64_t min_split_keys = 512;
static_assert(most_decoded_queries <= max_lines<Lanes::keys>);

/// With up to this many query rows a KV head, memory bandwidth sets the pace; with more, the FMAs.
inline constexpr std::int64_t few_rows = 8;
/// The most KV heads in a group. At `few_rows` each, the group keeps the full
/// DecodeTask::tile_keys, so widening a group changes no bit.
inline constexpr std::int64_t max_kv_heads = max_decode_rows / 2 / few_rows;

/// The most query rows of stacked items. With so many, reading K and V costs little beside the
/// FMAs.
inline constexpr std::int64_t max_stacked_rows = max_decode_rows / 2;

inline std::int64_t kv_heads_of(const Region& group) {
  return group.heads.size() > group.heads_per_kv_head ? group.heads.size() / group.heads_per_kv_head
                                                      : 1;
}

inline std::int64_t rows_per_item_and_kv_head(const Region& group) {
  return std::min(group.heads.size(), group.heads_per_kv_head) * group.queries.size();
}

inline std::int64_t rows_per_kv_head(const Region& group) {
  return group.batches.size() * rows_per_item_and_kv_head(group);
}

/// One batch item's part in a task.
struct DecodeItem {
  Region pairs;  ///< of all the group's heads, with this split's keys
  Range kept;    ///< the keys of all the splits
  std::int64_t splits = 1;
  std::int64_t group = 0;
  std::int64_t first_partial = 0;  ///< of the group; each row's partials are adjacent
};

/// A task, or with fewer keys one of its tiles. Its rows go by item, then head, then query.
struct DecodeTask {
  /// For reading K and V: the first item's, but with the keys of all, and as many batches as items.
  Region pairs;
  std::int64_t split = 0;
  std::span<const DecodeItem> items;

  std::int64_t item_rows() const { return pairs.heads.size() * pairs.queries.size(); }
  std::int64_t rows() const { return pairs.batches.size() * item_rows(); }
  /// Many rows of Q and of the output leave less room in L2, so their tiles are shorter.
  std::int64_t tile_keys() const {
    return rows() > max_stacked_rows ? max_decode_keys / 4 : max_decode_keys;
  }

  DecodeTask with_keys(Range keys) const { return {pairs.with_keys(keys), split, items}; }

  const DecodeItem& item_of(std::int64_t row) const {
    return items[static_cast<std::size_t>(row / item_rows())];
  }

  /// Calls `visit(pairs, first_row)` for each item, with those of the keys that it keeps. In a tile
  /// they are the first ones, or none.
  template <class Visit>
  void for_each_item(const Visit& visit) const {
    std::int64_t row = 0;
    for (const DecodeItem& item : items) {
      visit(item.pairs.with_keys(pairs.keys.within(item.kept)), row);
      row += item_rows();
    }
  }

  /// The same for each head of each item.
  template <class Visit>
  void for_each_head(const Visit& visit) const {
    for_each_item([&](Region one, std::int64_t row) {
      for (std::int64_t head = pairs.heads.begin; head < pairs.heads.end; ++head) {
        one.heads = {head, head + 1};
        visit(one, row + (head - pairs.heads.begin) * pairs.queries.size());
      }
    });
  }
};

/// The plan of one decoded sequence.
struct DecodeSequence {
  explicit DecodeSequence(const Region& sequence)
      : pairs(sequence),
        chunk_heads(std::min(max_decode_rows / std::max<std::int64_t>(sequence.queries.size(), 1),
                             sequence.heads_per_kv_head)),
        chunks(divide_up(sequence.heads_per_kv_head, chunk_heads)),
        split_keys(split_length(sequence.keys.size(), min_split_keys, chunks)) {}

  std::int64_t groups() const { return divide_up(pairs.heads.size(), span()) * chunks; }
  /// The count of query heads that `chunks` consecutive groups cover.
  std::int64_t span() const { return std::max(chunk_heads, pairs.heads_per_kv_head); }
  std::int64_t rows() const { return pairs.heads.size() * pairs.queries.size(); }

  /// Leaves out the splits before the first kept key, and after the last.
  void narrow(Range kept) {
    const std::int64_t skipped = (kept.begin - pairs.keys.begin) / split_keys * split_keys;
    pairs.keys = {pairs.keys.begin + skipped, kept.end};
    first_key = kept.begin;
    splits = std::max<std::int64_t>(divide_up(pairs.keys.size(), split_keys), 1);
  }

  /// Whether the splits and tiles of two items line up, and their head groups are the same.
  bool lines_up_with(const DecodeSequence& other) const {
    return pairs.queries.size() == other.pairs.queries.size() &&
           pairs.keys.begin == other.pairs.keys.begin && split_keys == other.split_keys;
  }

  /// How many items like this one a task can take.
  std::int64_t most_stacked() const {
    return max_stacked_rows / std::max<std::int64_t>(rows_per_item_and_kv_head(pairs), 1);
  }

  /// Gives a group up to `most` KV heads, if pages are small and the query rows few.
  void widen_groups(const Problem& problem, std::int64_t most) {
    constexpr std::int64_t small_page = 16 << 10;  // bytes of one head in a page
    const OperandRows k = problem.stored(Side::keys);
    const std::int64_t page = k.entries.extent[2];
    const bool has_small_pages = k.storage.pages.is_present() && page < max_decode_keys &&
                                 page * k.entries.extent[3] * k.entries.element_size <= small_page;
    if (!has_small_pages || chunks > 1 || rows_per_item_and_kv_head(pairs) > few_rows) return;
    const std::int64_t fewest =
        divide_up(groups(), std::clamp<std::int64_t>(most, 1, max_kv_heads));
    chunk_heads *= divide_up(groups(), fewest);
  }

  /// The groups of one split are consecutive tasks, as they share pages and TLB entries.
  std::int64_t split_of(std::int64_t task) const { return (task - first_task) / groups(); }

  DecodeItem part_in(std::int64_t task) const {
    const std::int64_t group = (task - first_task) % groups();
    const std::int64_t first_head = group / chunks * span();
    const std::int64_t head = first_head + group % chunks * chunk_heads;
    const std::int64_t key = pairs.keys.begin + split_of(task) * split_keys;
    const Range kept{first_key, pairs.keys.end};
    Region mine = pairs.with_keys(Range{key, key + split_keys}.within(kept));
    mine.heads = {head, std::min({head + chunk_heads, first_head + span(), pairs.heads.end})};
    return {mine, kept, splits, first_group + group,
            first_partial + head * pairs.queries.size() * splits};
  }

  Region pairs;
  std::int64_t chunk_heads;
  std::int64_t chunks;
  std::int64_t split_keys;
  std::int64_t first_key = 0;
  std::int64_t splits = 1;
  std::int64_t stacked_on = 0;  ///< how many of the items just before it have the same tasks
  // Offsets among the tasks, groups and partials of all sequences.
  std::int64_t first_task = 0;
  std::int64_t first_group = 0;
  std::int64_t first_partial = 0;
};

/// A task of a stack of items. Those that have its split are listed in `room`.
inline DecodeTask task_of(std::span<const DecodeSequence> stack, std::int64_t index,
                          DecodeItem* room) {
  const std::int64_t split = stack.front().split_of(index);
  std::size_t count = 0;
  for (const DecodeSequence& sequence : stack) {
    if (split < sequence.splits) room[count++] = sequence.part_in(index);
  }
  DecodeTask task{room->pairs, split, {room, count}};
  Range& keys = task.pairs.keys;
  for (const DecodeItem& item : task.items)
    keys = {std::min(keys.begin, item.pairs.keys.begin), std::max(keys.end, item.pairs.keys.end)};
  task.pairs.batches.end = task.pairs.batches.begin + std::ssize(task.items);
  return task;
}

}  // namespace heed::detail::cpu
