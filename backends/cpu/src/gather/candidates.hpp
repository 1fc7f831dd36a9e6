#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/gather/plan.hpp"
#include "heed/detail/core/tile_walk.hpp"

namespace heed::detail::cpu {

/// A place among one query's candidates.
struct Cursor {
  /// `no_block` after the last.
  std::int32_t block() const {
    return std::min(listed != listed_end ? *listed : no_block,
                    unlisted.empty() ? no_block : static_cast<std::int32_t>(unlisted.begin));
  }
  bool is_listed() const { return listed != listed_end && *listed == block(); }

  const std::int32_t* listed;
  const std::int32_t* listed_end;
  Range unlisted;  ///< the next blocks that the mask may keep even if they are not listed
};

/// The blocks that each query of a task must visit, in rising order: those on its list, and those
/// that the mask's bounds may keep anyway, as in a list joined to a window by `||`.
template <class Real>
class Candidates {
 public:
  Candidates(const GatherContext<Real>& context, const Region& task)
      : gathering_(context.gathering), lists_(gathering_.lists), group_(task) {
    // The whole group is asked, so that no tile depends on how heads are dealt to tasks.
    const std::int64_t heads = context.gather_plan.group_heads;
    group_.heads.begin = task.heads.begin / heads * heads;
    group_.heads.end = group_.heads.begin + heads;
    if (!task.keys.empty()) {
      blocks_ = {(task.first_key_index + task.keys.begin) / lists_.block,
                 divide_up(task.first_key_index + task.keys.end, lists_.block)};
    }
  }

  /// Those that hold a key in use.
  Range blocks() const { return blocks_; }

  Range keys_of(Range blocks) const {
    return Range{blocks.begin * lists_.block - group_.first_key_index,
                 blocks.end * lists_.block - group_.first_key_index}
        .within(group_.keys);
  }

  Cursor first(std::int64_t query) const {
    const SortedList list =
        lists_.sorted_list(lists_.number_of(group_.batches.begin, group_.heads.begin, query));
    return {list.entries + list.count_below(blocks_.begin),
            list.entries + list.count_below(blocks_.end), unlisted_from(blocks_.begin, query)};
  }

  void advance(Cursor& cursor, std::int64_t query) const {
    const std::int32_t block = cursor.block();
    if (cursor.is_listed()) ++cursor.listed;
    if (cursor.unlisted.contains(block) && ++cursor.unlisted.begin == cursor.unlisted.end)
      cursor.unlisted = unlisted_from(block + 1, query);
  }

 private:
  Range unlisted_from(std::int64_t block, std::int64_t query) const {
    constexpr std::int64_t least_keys = 4;  // that one answer of the bounds covers
    Region row = group_;
    row.queries = {query, query + 1};
    return KeptTiles<KeyOrder::ascending>({block, blocks_.end}, divide_up(least_keys, lists_.block))
        .next([&](Range blocks) {
          return gathering_.coverage(row.with_keys(keys_of(blocks)), {false, false});
        })
        .keys;
  }

  const Gathering<Real>& gathering_;
  const KeyLists& lists_;
  Region group_;
  Range blocks_;
};

}  // namespace heed::detail::cpu
