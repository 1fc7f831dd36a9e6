#pragma once

// A list of keys for each query, without its type. An entry of a list names a block of keys.

#include <cstdint>
#include <numeric>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/dsl/interval.hpp"

namespace heed::detail {

/// What fills a sorted list after its last block.
inline constexpr std::int32_t no_block = highest<std::int32_t>;

/// Numbers in rising order, without repeats, and then any number of `no_block`.
struct SortedList {
  /// How many entries are less than `number`.
  HEED_DETAIL_FUNCTION std::int32_t count_below(std::int64_t number) const {
    std::int32_t first = 0;
    for (std::int32_t end = length; first < end;) {
      const std::int32_t middle = first + (end - first) / 2;
      if (entries[middle] < number) {
        first = middle + 1;
      } else {
        end = middle;
      }
    }
    return first;
  }

  HEED_DETAIL_FUNCTION bool contains(std::int32_t number) const {
    const std::int32_t place = count_below(number);
    return place < length && entries[place] == number;
  }

  /// Bounds on whether a number in this interval is an entry.
  HEED_DETAIL_FUNCTION Interval<bool> contains(Interval<std::int32_t> numbers) const {
    const std::int32_t found = count_below(numbers.hi + std::int64_t{1}) - count_below(numbers.lo);
    return {found > numbers.hi - numbers.lo, found > 0};
  }

  const std::int32_t* entries = nullptr;
  std::int32_t length = 0;
};

/// The lists of a call. An axis of extent 1 serves any index.
struct KeyLists {
  HEED_DETAIL_FUNCTION std::int64_t count() const {
    return indices.extent[0] * indices.extent[1] * indices.extent[2];
  }

  /// Lists are numbered in row-major order.
  HEED_DETAIL_FUNCTION std::int64_t number_of(std::int64_t batch, std::int64_t head,
                                              std::int64_t query) const {
    const auto inside = [this](int axis, std::int64_t index) {
      return clamped<std::int64_t>(index, 0, indices.extent[axis] - 1);
    };
    const std::int32_t group = static_cast<std::int32_t>(head) / heads_per_list;
    return (inside(0, batch) * indices.extent[1] + inside(1, group)) * indices.extent[2] +
           inside(2, query);
  }

  /// A list as the user gave it, of rank 1.
  HEED_DETAIL_FUNCTION Array given(std::int64_t list) const {
    const std::int64_t line = list / indices.extent[2];
    Array entries = indices;
    entries.data =
        indices.at(line / indices.extent[1], line % indices.extent[1], list % indices.extent[2], 0);
    return entries;
  }

  template <class Visit>
  void for_each_given(std::int64_t list, const Visit& visit) const {
    const Array entries = given(list);
    for (std::int64_t n = 0; n < indices.extent[3]; ++n) visit(entries.integer(n));
  }

  HEED_DETAIL_FUNCTION SortedList sorted_list(std::int64_t list) const {
    return {sorted + list * indices.extent[3], static_cast<std::int32_t>(indices.extent[3])};
  }

  /// How many heads share both a list and a KV head, and so can gather the same rows of K and V.
  std::int64_t group_size(std::int64_t heads_per_kv_head) const {
    return std::gcd(heads_per_kv_head, std::int64_t{heads_per_list});
  }

  Array indices;       ///< (batch, group of heads, query, entry), in any order and with any repeats
  std::int32_t block;  ///< the keys that an entry names
  std::int32_t heads_per_list = 1;
  std::int32_t* sorted = nullptr;  ///< each list as a SortedList, once a back end has made them
};

}  // namespace heed::detail
