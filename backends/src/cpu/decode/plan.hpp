#pragma once

// A decoded item's rows are the queries of all the heads that share a head of K and V. A group is
// as many of those heads as make a chunk of rows, and a task is one group with one split of the
// keys.

#include <algorithm>
#include <cstdint>

#include "heed/cpu/kernel.hpp"
#include "heed/schedule/decode.hpp"

namespace heed::detail::cpu {

inline constexpr std::int64_t decode_rows = 128;
inline constexpr std::int64_t decode_tile = 128;
inline constexpr std::int64_t least_split = 512;
static_assert(most_decoded_queries <= max_lines<Lanes::keys>);

struct DecodeTask {
  Region pairs;  ///< of all its heads
  Range kept;    ///< the keys of all the splits
  std::int64_t split = 0;
  std::int64_t splits = 1;
  std::int64_t group = 0;
  std::int64_t first_part = 0;  ///< of the group. A row's parts follow each other

  std::int64_t rows() const { return pairs.heads.size() * pairs.queries.size(); }
  /// Many rows of Q and the output leave L2 less room for tiles.
  std::int64_t tile_keys() const {
    return rows() > decode_rows / 2 ? decode_tile / 4 : decode_tile;
  }
};

struct DecodeItem {
  explicit DecodeItem(const Region& item)
      : pairs(item),
        chunk_heads(std::min(decode_rows / std::max<std::int64_t>(item.queries.size(), 1),
                             item.heads_per_kv_head)),
        chunks(divide_up(item.heads_per_kv_head, chunk_heads)),
        split_keys(split_length(item.keys.size(), least_split, chunks)) {}

  std::int64_t groups() const { return pairs.heads.size() / pairs.heads_per_kv_head * chunks; }
  std::int64_t rows() const { return pairs.heads.size() * pairs.queries.size(); }

  /// Leaves out the splits before the first kept key, and after the last.
  void narrow(Range kept) {
    const std::int64_t skipped = (kept.begin - pairs.keys.begin) / split_keys * split_keys;
    pairs.keys = {pairs.keys.begin + skipped, kept.end};
    first_key = kept.begin;
    splits = std::max<std::int64_t>(divide_up(pairs.keys.size(), split_keys), 1);
  }

  /// The heads of one split follow each other, as they share pages, and entries of the TLB.
  DecodeTask task(std::int64_t index) const {
    const std::int64_t group = (index - first_task) % groups();
    const std::int64_t split = (index - first_task) / groups();
    const std::int64_t sharers = group / chunks * pairs.heads_per_kv_head;
    const std::int64_t head = sharers + group % chunks * chunk_heads;
    const std::int64_t key = pairs.keys.begin + split * split_keys;
    const Range kept{first_key, pairs.keys.end};
    Region mine = pairs.with_keys(Range{key, key + split_keys}.within(kept));
    mine.heads = {head, std::min(head + chunk_heads, sharers + pairs.heads_per_kv_head)};
    return {mine,
            kept,
            split,
            splits,
            first_group + group,
            first_part + head * pairs.queries.size() * splits};
  }

  Region pairs;
  std::int64_t chunk_heads;
  std::int64_t chunks;
  std::int64_t split_keys;
  std::int64_t first_key = 0;
  std::int64_t splits = 1;
  // Counted over all items.
  std::int64_t first_task = 0;
  std::int64_t first_group = 0;
  std::int64_t first_part = 0;
};

}  // namespace heed::detail::cpu
