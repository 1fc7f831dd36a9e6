#pragma once

// The condition that a key is on its query's list.

#include <cstdint>

#include "heed/detail/dsl/support/key_lists.hpp"
#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

/// The condition, once it is lowered. Its children are batch, head, q_index and k_index.
struct Listed : KeyLists {
  static constexpr int cost = 16;

  static Text text(const TableInfo& table, std::int32_t block, const Text& batch, const Text& head,
                   const Text& query, const Text& key) {
    const Text number = block == 1 ? key : operation_text("/", {key, number_text(block)});
    return operation_text("contains", {table_text(table, {batch, head, query}), number});
  }

  template <class... Texts>
  Text text(const Texts&... children) const {
    return text(*info, block, children...);
  }

  HEED_DETAIL_FUNCTION bool value(std::int32_t batch, std::int32_t head, std::int32_t query,
                                  std::int32_t key) const {
    const std::int64_t list = number_of(batch, head, query);
#if !HEED_DETAIL_ON_DEVICE
    if (sorted == nullptr) return is_given(list, key / block);
#endif
    return sorted_list(list).contains(key / block);
  }

  HEED_DETAIL_FUNCTION Interval<bool> bounds(Interval<std::int32_t> batch,
                                             Interval<std::int32_t> head,
                                             Interval<std::int32_t> query,
                                             Interval<std::int32_t> key) const {
    constexpr std::int64_t most_queries = 64;  // beyond which nearly any key is on some list
    const std::int64_t first = number_of(batch.lo, head.lo, query.lo);
    const std::int64_t queries = number_of(batch.lo, head.lo, query.hi) - first + 1;
    if (sorted == nullptr || queries > most_queries) return {false, true};
    const std::int64_t last = number_of(batch.hi, head.hi, query.lo);
    Interval<bool> found{true, false};
    for (std::int64_t line = first; line <= last; line += indices.extent[2]) {
      for (std::int64_t list = line; list < line + queries; ++list) {
        found = hull(found, sorted_list(list).contains({key.lo / block, key.hi / block}));
        if (found.lo < found.hi) return found;
      }
    }
    return found;
  }

  /// The checks and the reference read a list before it is sorted.
  [[gnu::noinline]] bool is_given(std::int64_t list, std::int32_t number) const {
    bool found = false;
    for_each_given(list, [&](std::int64_t entry) { found = found || entry == number; });
    return found;
  }

  const TableInfo* info;  ///< for the host only
};

template <class View>
struct ListLookup : Lookup<View> {
  template <class... Texts>
  Text text(const Texts&... children) const {
    return Listed::text(this->info, block, children...);
  }

  template <class>
  Listed lower() const {
    return {{this->info.array, block}, &this->info};
  }

  std::int32_t block;
};

template <class View>
inline constexpr bool is_lookup<ListLookup<View>> = true;
template <class Space, class View>
inline constexpr bool reaches<Space, ListLookup<View>> = reaches<Space, View>;

/// Whether a lowered tree has such a condition anywhere.
template <class Tree>
inline constexpr bool reads_list = false;
template <class T, class Op, class... Children>
inline constexpr bool reads_list<Node<T, Op, Children...>> =
    (std::same_as<Op, Listed> || ... || reads_list<typename Children::tree_type>);

/// Calls `visit(op)` for each Listed of a tree.
template <class Tree, class Visit>
void for_each_listed([[maybe_unused]] Tree& tree, [[maybe_unused]] const Visit& visit) {
  if constexpr (reads_list<std::remove_const_t<Tree>>) {
    for_each_op(tree, [&]<class Op>([[maybe_unused]] Op& op) {
      if constexpr (std::same_as<std::remove_const_t<Op>, Listed>) visit(op);
    });
  }
}

}  // namespace heed::detail
