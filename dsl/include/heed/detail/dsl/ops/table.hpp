#pragma once

// A look-up once it is lowered: its value, and its bounds.
//
// Bounds over a range of entries are their least and greatest. For a long table a back end first
// builds a min/max tree: each level holds the bounds of every 16 entries of the level below. A
// range then takes its ragged ends from each level, and the rest from the next.

#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/tree/text.hpp"
#include "heed/dsl/interval.hpp"

namespace heed {

/// What an axis of a table must match.
enum class TableAxis {
  any,
  batches,
  heads,
  queries,
  keys,
  key_features,
  value_features,
  heads_or_kv_heads
};

namespace detail {

/// What errors and text say of a table, and the extents that it must have.
struct TableInfo {
  const char* stage = nullptr;  ///< null until a stage takes the expression
  char name[32] = {};
  TableAxis axes[4] = {};
  Array array;
  Array gradient = {};  ///< if one is wanted
  bool broadcasts = false;
  bool is_number = false;  ///< whether its View has rank 0

  /// Whether an axis, of the four, has one entry that stands for any number.
  bool is_broadcast(int axis) const {
    return broadcasts && axes[axis] != TableAxis::any && array.extent[axis] == 1;
  }
};

/// An Array of rank 0 counts as absent, so that of a View of rank 0 gets an axis. It has one entry,
/// or none if the View was never allocated. Any other Array stays as it is.
Array with_an_axis(Array array);

TableInfo describe_table(const Array& array, const char* stage, std::string_view name,
                         std::initializer_list<TableAxis> last_axes);

Text table_text(const TableInfo& table, std::initializer_list<Text> indices);

/// Each level of a min/max tree has an entry for this many of the level below.
inline constexpr std::int64_t min_max_fanout = 16;

/// The size of the level above one of this size.
HEED_DETAIL_FUNCTION std::int64_t level_above(std::int64_t size) {
  return (size + min_max_fanout - 1) / min_max_fanout;
}

/// The number of entries in all levels above a line of the given length.
HEED_DETAIL_FUNCTION std::int64_t min_max_tree_size(std::int64_t length) {
  std::int64_t size = 0;
  while (length > min_max_fanout) size += length = level_above(length);
  return size;
}

/// What the host's bounds take a table to hold. It cannot read one that is on a device.
enum class Contents : std::uint8_t { entries, anything, zeros };

/// Reads entries of type `Entry` as T. A line is the run of entries along the last axis.
template <class T, class Entry, int Rank>
struct Table {
  using Summary = Interval<T>;
  using entry_type = Entry;

  const Entry* data;
  std::int64_t extent[Rank];
  std::int64_t stride[Rank];
  const TableInfo* info;  ///< for the host only
  /// A min/max tree for each line, if a back end has built them. Bounds then cost the logarithm of
  /// the range, and not its length.
  Summary* min_max_trees = nullptr;
  /// Whether each tree covers `min_max_fanout` adjacent lines, so that an entry of its lowest level
  /// bounds a square of the table. Bounds then round outward to whole squares, and never read the
  /// table itself.
  bool squared = false;
  Contents contents = Contents::entries;
  /// If not 0, the most entries that the host's bounds may scan. A larger range is left unbounded.
  std::int32_t longest_scan = 0;

  template <class... Texts>
  Text text(const Texts&... indices) const {
    return table_text(*info, {indices...});
  }

  template <class... Indices>
  HEED_DETAIL_FUNCTION T value(Indices... indices) const {
    int axis = 0;
    std::int64_t offset = 0;
    ((offset += inside(axis, indices) * stride[axis], ++axis), ...);
    return entry(data + offset);
  }

  template <class... Indices>
  HEED_DETAIL_FUNCTION Interval<T> bounds(Interval<Indices>... indices) const {
    if constexpr (!HEED_DETAIL_ON_DEVICE) {
      if (contents == Contents::anything) return Interval<T>::everything();
      if (contents == Contents::zeros) return {};
      if (longest_scan != 0 && entries_in(indices...) > longest_scan)
        return Interval<T>::everything();
    }
    const Interval<std::int64_t> ranges[Rank] = {{indices.lo, indices.hi}...};
    return bounds_from<0>(ranges, data, 0);
  }

  HEED_DETAIL_FUNCTION std::int64_t line_length() const { return extent[Rank - 1]; }

  HEED_DETAIL_FUNCTION std::int64_t min_max_tree_count() const {
    std::int64_t count = 1;
    for (int axis = 0; axis + 1 < Rank; ++axis) count *= min_max_trees_along(axis);
    return count;
  }

  /// Fills in one entry of one tree, in the level that has `size` entries. The levels below must be
  /// complete.
  HEED_DETAIL_FUNCTION void summarise(std::int64_t min_max_tree, std::int64_t size,
                                      std::int64_t index) const {
    Summary* level = min_max_trees + min_max_tree * min_max_tree_size(line_length());
    const Summary* below = nullptr;
    std::int64_t below_size = line_length();
    for (; level_above(below_size) > size; level += below_size) {
      below = level;
      below_size = level_above(below_size);
    }
    const std::int64_t begin = index * min_max_fanout;
    const std::int64_t end = min(begin + min_max_fanout, below_size);
    level[index] = below != nullptr ? scan(no_entry(), nullptr, below, begin, end)
                                    : of_entries(min_max_tree, begin, end);
  }

 private:
  template <class... Indices>
  HEED_DETAIL_FUNCTION std::int64_t entries_in(Interval<Indices>... indices) const {
    int axis = 0;
    std::int64_t count = 1;
    ((count *= inside(axis, indices.hi) - inside(axis, indices.lo) + 1, ++axis), ...);
    return count;
  }

  HEED_DETAIL_FUNCTION std::int64_t lines_per_min_max_tree(int axis) const {
    return squared && axis == Rank - 2 ? min_max_fanout : 1;
  }
  HEED_DETAIL_FUNCTION std::int64_t min_max_trees_along(int axis) const {
    return squared && axis == Rank - 2 ? level_above(extent[axis]) : extent[axis];
  }

  /// Bounds on the entries [begin, end) of all the lines that one tree covers.
  HEED_DETAIL_FUNCTION Interval<T> of_entries(std::int64_t min_max_tree, std::int64_t begin,
                                              std::int64_t end) const {
    const Entry* entries = data;
    std::int64_t lines = 1;
    for (int axis = Rank - 2; axis >= 0; min_max_tree /= min_max_trees_along(axis--)) {
      const std::int64_t first =
          min_max_tree % min_max_trees_along(axis) * lines_per_min_max_tree(axis);
      entries += first * stride[axis];
      lines *= min(lines_per_min_max_tree(axis), extent[axis] - first);
    }
    if (end - begin == min_max_fanout && is_uniform(entries + begin * stride[Rank - 1], lines)) {
      return Interval<T>::exactly(entry(entries + begin * stride[Rank - 1]));
    }
    Interval<T> found = no_entry();
    for (std::int64_t line = 0; line < lines && !is_complete(found); ++line) {
      found = scan(found, entries + line * line_stride(), nullptr, begin, end);
    }
    return found;
  }

  /// Whether all the entries under one leaf are equal, as most of a dense mask's are. Comparing
  /// bytes finds that out many times faster than a scan.
  HEED_DETAIL_FUNCTION bool is_uniform([[maybe_unused]] const Entry* first,
                                       [[maybe_unused]] std::int64_t lines) const {
    if constexpr (HEED_DETAIL_ON_DEVICE) {
      return false;
    } else {
      bool same = stride[Rank - 1] == 1 &&
                  __builtin_memcmp(first, first + 1, (min_max_fanout - 1) * sizeof(Entry)) == 0;
      for (std::int64_t line = 1; same && line < lines; ++line) {
        same = __builtin_memcmp(first, first + line * line_stride(),
                                min_max_fanout * sizeof(Entry)) == 0;
      }
      return same;
    }
  }

  HEED_DETAIL_FUNCTION std::int64_t line_stride() const { return stride[Rank < 2 ? 0 : Rank - 2]; }

  /// Whether no further entry could widen the bounds: a table of bool has shown both values.
  HEED_DETAIL_FUNCTION static bool is_complete(Interval<T> found) {
    return std::same_as<T, bool> && found.lo < found.hi;
  }

  HEED_DETAIL_FUNCTION static T entry(const Entry* at) {
    return static_cast<T>(*at);  // NOLINT(bugprone-signed-char-misuse): int8_t is a number
  }

  HEED_DETAIL_FUNCTION static Interval<T> no_entry() { return {highest<T>, lowest<T>}; }

  /// Clamps in the index's own type, which for most indices vectorises twice as wide.
  template <class Index>
  HEED_DETAIL_FUNCTION std::int64_t inside(int axis, Index index) const {
    const auto last = static_cast<Index>(min<std::int64_t>(extent[axis] - 1, highest<Index>));
    return max(min(index, last), Index{0});
  }

  /// Adds [begin, end) of a level to `found`. A null level is the line itself.
  HEED_DETAIL_FUNCTION Interval<T> scan(Interval<T> found, const Entry* entries,
                                        const Summary* level, std::int64_t begin,
                                        std::int64_t end) const {
    if (level != nullptr) {
      for (std::int64_t i = begin; i < end; ++i) found = hull(found, level[i]);
    } else {
      for (std::int64_t i = begin; i < end; ++i)
        found = hull(found, Interval<T>::exactly(entry(entries + i * stride[Rank - 1])));
    }
    return found;
  }

  template <int Axis>
  HEED_DETAIL_FUNCTION Interval<T> bounds_from(const Interval<std::int64_t>* ranges,
                                               const Entry* entries,
                                               std::int64_t min_max_tree) const {
    std::int64_t begin = inside(Axis, ranges[Axis].lo);
    std::int64_t end = inside(Axis, ranges[Axis].hi) + 1;
    Interval<T> found = no_entry();
    if constexpr (Axis + 1 < Rank) {
      if (squared && Axis == Rank - 2) {
        begin /= min_max_fanout;
        end = level_above(end);
      }
      for (std::int64_t i = begin; i < end && !is_complete(found); ++i) {
        found = hull(found, bounds_from<Axis + 1>(ranges, entries + i * stride[Axis],
                                                  min_max_tree * min_max_trees_along(Axis) + i));
      }
      return found;
    } else {
      // Take the ragged ends from each level, and what lies between them from the next.
      const Summary* level = nullptr;
      std::int64_t size = line_length();
      if (Rank > 1 && squared) {
        level = min_max_trees + min_max_tree * min_max_tree_size(size);
        size = level_above(size);
        begin /= min_max_fanout;
        end = level_above(end);
      }
      while (min_max_trees != nullptr && size > min_max_fanout &&
             level_above(begin) < end / min_max_fanout) {
        const std::int64_t first = level_above(begin);
        const std::int64_t last = end / min_max_fanout;
        found = scan(found, entries, level, begin, first * min_max_fanout);
        found = scan(found, entries, level, last * min_max_fanout, end);
        level = level != nullptr ? level + size
                                 : min_max_trees + min_max_tree * min_max_tree_size(size);
        size = level_above(size);
        begin = first;
        end = last;
      }
      return scan(found, entries, level, begin, end);
    }
  }
};

/// A table that came with a gradient.
template <class T, class Entry, int Rank>
struct LearnedTable : Table<T, Entry, Rank> {};

template <class Op>
inline constexpr bool is_table = false;
template <class T, class Entry, int Rank>
inline constexpr bool is_table<LearnedTable<T, Entry, Rank>> = true;
template <class T, class Entry, int Rank>
inline constexpr bool is_table<Table<T, Entry, Rank>> = true;

/// A lowered tree, whose tables the host reads if it can, and else takes to hold `assumed`.
template <bool Readable, class Tree>
Tree as_seen_from_host(Tree tree, [[maybe_unused]] Contents assumed) {
  if constexpr (!Readable) {
    for_each_op(tree, [&]<class Op>([[maybe_unused]] Op& op) {
      if constexpr (is_table<Op>) op.contents = assumed;
    });
  }
  return tree;
}

}  // namespace detail
}  // namespace heed
