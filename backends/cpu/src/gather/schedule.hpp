#pragma once

// The two orders in which a task's rows meet their keys. In both, a row takes its keys in rising
// order, in tiles that follow from its own candidates, so no bit depends on the other rows.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "cpu/src/common/scratch.hpp"
#include "cpu/src/gather/candidates.hpp"
#include "cpu/src/gather/plan.hpp"

namespace heed::detail::cpu {

using Numbers = std::span<const std::int32_t>;

/// Some rows of a task, with a tile of keys. Both are in rising order.
struct GatherVisit {
  Numbers rows;
  Numbers keys;
  Interval<bool> listed;  ///< bounds on whether a row has a key on its list
  bool has_new_rows;
  bool has_new_keys;
  Numbers next_keys;  ///< to prefetch
};

template <class Real>
class GatherSchedule {
  using Visit = FunctionRef<void(const GatherVisit&)>;

 public:
  GatherSchedule(const GatherContext<Real>& context, Scratch<Real>& scratch)
      : context_(context),
        plan_(context.gather_plan),
        cursors_(take<Cursor>(scratch, plan_.task_queries)),
        links_(take<std::int32_t>(scratch, plan_.task_queries)),
        queries_(take<std::int32_t>(scratch, plan_.task_queries)),
        buckets_(take<std::int32_t>(scratch,
                                    context.problem.keys() / context.gathering.lists.block + 2)) {}

  /// The heads of one query are the rows, and they stay while the keys go by.
  void by_query(const Region& task, Visit visit) {
    const Candidates<Real> candidates(context_, task);
    std::int64_t query = task.queries.begin;
    Cursor cursor = candidates.first(query);
    Range left;  // of the current block's keys
    bool is_listed = false;
    const auto fill = [&](KeyTileOfQuery& tile) {
      while (left.empty() && cursor.block() == no_block && query + 1 < task.queries.end)
        cursor = candidates.first(++query);
      tile.query = query;
      tile.listed = {true, false};
      for (tile.count = 0; tile.count < plan_.tile_keys;) {
        if (left.empty()) {
          const std::int64_t block = cursor.block();
          if (block == no_block) return;
          left = candidates.keys_of({block, block + 1});
          is_listed = cursor.is_listed();
          candidates.advance(cursor, query);
        }
        const std::int64_t count = std::min(left.size(), plan_.tile_keys - tile.count);
        std::iota(tile.keys + tile.count, tile.keys + tile.count + count,
                  static_cast<std::int32_t>(left.begin));
        left.begin += count;
        tile.count += count;
        tile.listed = hull(tile.listed, {is_listed, is_listed});
      }
    };

    KeyTileOfQuery* tile = tiles_.data();
    KeyTileOfQuery* next = tile + 1;
    std::int64_t previous = -1;
    for (fill(*tile); tile->count > 0; std::swap(tile, next)) {
      fill(*next);
      const std::int64_t heads = task.heads.size();
      const bool is_new = std::exchange(previous, tile->query) != tile->query;
      if (is_new) std::iota(rows_, rows_ + heads, (tile->query - task.queries.begin) * heads);
      visit({{rows_, rows_ + heads}, tile->numbers(), tile->listed, is_new, true, next->numbers()});
    }
  }

  /// The rows that name one block go by while its keys stay. Each query waits in the bucket of its
  /// next block.
  void by_block(const Region& task, Visit visit) {
    const Candidates<Real> candidates(context_, task);
    const Range blocks = candidates.blocks();
    const auto enqueue = [&](std::int32_t query) {
      const std::int32_t block = cursors_[query].block();
      if (block != no_block) links_[query] = std::exchange(buckets_[block - blocks.begin], query);
    };
    std::fill_n(buckets_, blocks.size(), no_query);
    for (std::int32_t query = 0; query < task.queries.size(); ++query) {
      cursors_[query] = candidates.first(task.queries.begin + query);
      enqueue(query);
    }

    for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
      std::int32_t* end = queries_;
      for (std::int32_t n = buckets_[block - blocks.begin]; n != no_query; n = links_[n])
        *end++ = n;
      std::sort(queries_, end);
      const Numbers queries{queries_, end};
      const Range keys = queries.empty() ? Range{} : candidates.keys_of({block, block + 1});
      for (std::int64_t key = keys.begin; key < keys.end; key += plan_.tile_keys)
        visit_rows(task, queries, Range{key, key + plan_.tile_keys}.within(keys), visit);
      for (const std::int32_t query : queries) {
        candidates.advance(cursors_[query], task.queries.begin + query);
        enqueue(query);
      }
    }
  }

 private:
  static constexpr std::int32_t no_query = -1;

  struct KeyTileOfQuery {
    Numbers numbers() const { return {keys, keys + count}; }

    std::int32_t keys[max_lines<Lanes::gathered>];
    std::int64_t count;
    std::int64_t query;
    Interval<bool> listed;
  };

  /// Only `by_block` needs these arrays.
  template <class T>
  T* take(Scratch<Real>& scratch, std::int64_t count) const {
    return static_cast<T*>(
        scratch.take_bytes(plan_.by_block ? count * std::int64_t{sizeof(T)} : 0));
  }

  /// Visits one tile of keys with all the heads of `queries`, a panel at a time.
  void visit_rows(const Region& task, Numbers queries, Range keys, Visit visit) {
    KeyTileOfQuery& tile = tiles_[0];
    tile.count = keys.size();
    std::iota(tile.keys, tile.keys + tile.count, keys.begin);
    const auto heads = static_cast<std::int32_t>(task.heads.size());
    std::int32_t* end = rows_;
    bool is_first = true;
    tile.listed = {true, false};
    for (const std::int32_t query : queries) {
      const bool is_listed = cursors_[query].is_listed();
      for (std::int32_t head = 0; head < heads; ++head) {
        *end++ = query * heads + head;
        tile.listed = hull(tile.listed, {is_listed, is_listed});
        if (end - rows_ < plan_.block_rows && (query != queries.back() || head + 1 < heads))
          continue;
        visit(
            {{rows_, end}, tile.numbers(), tile.listed, true, std::exchange(is_first, false), {}});
        end = rows_;
        tile.listed = {true, false};
      }
    }
  }

  const GatherContext<Real>& context_;
  const GatherPlan& plan_;
  Cursor* cursors_;
  std::int32_t* links_;    ///< for each query, the next in its bucket
  std::int32_t* queries_;  ///< those of the current block
  std::int32_t* buckets_;  ///< for each block, its first query
  std::int32_t rows_[max_task_heads] = {};
  std::array<KeyTileOfQuery, 2> tiles_{};
};

}  // namespace heed::detail::cpu
