#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/checks/lookup_search.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {
namespace {

using Probe = FunctionRef<OutOfRange(const Region&)>;
using Axis = Range Region::*;

constexpr std::array<Axis, 4> axes{&Region::batches, &Region::heads, &Region::queries,
                                   &Region::keys};

Region with(Region region, Axis axis, Range range) {
  region.*axis = range;
  return region;
}

/// This keeps the search of edges cheap where bounds are loose. `search_all` finds what it misses.
constexpr int max_probes_per_edge = 256;

/// Bisects a line of pairs, dropping the parts that bounds clear, for a limited number of probes.
void search_line(const Region& line, Axis axis, Probe probe, int& probes_left) {
  if (--probes_left < 0) return;
  const OutOfRange out_of_range = probe(line);
  if (!out_of_range.happens.hi) return;
  const auto [begin, end] = line.*axis;
  if (end - begin == 1) {
    if (out_of_range.happens.lo) throw OutOfRangeError(out_of_range_text(line, out_of_range));
    return;
  }
  const std::int64_t middle = begin + (end - begin) / 2;
  search_line(with(line, axis, {begin, middle}), axis, probe, probes_left);
  search_line(with(line, axis, {middle, end}), axis, probe, probes_left);
}

/// Searches the edges of a region that run along `along`, by pinning each other axis to its ends;
/// if that is null, its corners.
/// Every sequence, head, query, key and distance occurs on an edge, and on a line bounds are
/// tight enough to decide in a few probes, where the diagonal of a square would take one for each
/// row.
void search_edges(const Region& region, Axis along, std::size_t next, Probe probe) {
  if (next == axes.size()) {
    int probes_left = max_probes_per_edge;
    search_line(region, along != nullptr ? along : axes[0], probe, probes_left);
    return;
  }
  if (!probe(region).happens.hi) return;
  const Axis axis = axes[next];
  const auto [begin, end] = region.*axis;
  if (axis == along || end - begin == 1) {
    search_edges(region, along, next + 1, probe);
  } else {
    search_edges(with(region, axis, {begin, begin + 1}), along, next + 1, probe);
    search_edges(with(region, axis, {end - 1, end}), along, next + 1, probe);
  }
}

/// Up to this many pairs, it costs less to try each than to halve the region again.
constexpr std::int64_t few_pairs = 256;

/// The axis along which to halve a region that is undecided. If bounds clear the region at both
/// ends of an axis, that axis is likely the only cause. Otherwise sequences and heads come last,
/// since each would repeat the search of the same queries and keys.
Axis axis_to_halve(const Region& region, Probe probe) {
  for (const Axis axis : axes) {
    const auto [begin, end] = region.*axis;
    if (end - begin > 1 && !probe(with(region, axis, {begin, begin + 1})).happens.hi &&
        !probe(with(region, axis, {end - 1, end})).happens.hi) {
      return axis;
    }
  }
  return region.queries.size() >= region.keys.size() ? &Region::queries : &Region::keys;
}

void search_all(const Region& region, Probe probe, FunctionRef<void(const Region&)> look) {
  if (!probe(region).happens.hi) return;
  if (region.queries.size() * region.keys.size() <= few_pairs) return look(region);
  const Axis axis = axis_to_halve(region, probe);
  const auto [begin, end] = region.*axis;
  const std::int64_t middle = begin + (end - begin) / 2;
  search_all(with(region, axis, {begin, middle}), probe, look);
  search_all(with(region, axis, {middle, end}), probe, look);
}

/// Only the first probe may scan a whole table. A later one scans about an entry for each of its
/// queries and keys, so that a matrix is not read again at each level of the search.
auto probe_of(const OutOfRangeSearch& search) {
  return [&search](const Region& region) {
    constexpr std::int64_t always_scanned = 256;
    const std::int64_t most = always_scanned + region.queries.size() + region.keys.size();
    return search.bound(
        region, static_cast<std::int32_t>(std::min(most, std::int64_t{highest<std::int32_t>})));
  };
}

/// Leaves out the sequences and heads that would give the same answer as the last.
Region without_repeats(Region region, const OutOfRangeSearch& search) {
  if (!search.by_batch) region.batches.begin = region.batches.end - 1;
  if (!search.by_head) region.heads.begin = region.heads.end - 1;
  return region;
}

/// Searches the keys that one query's list names: first the span of them all.
void search_list(const Region& row, const KeyLists& lists, const OutOfRangeSearch& search) {
  const std::int64_t list = lists.number_of(row.batches.begin, row.heads.begin, row.queries.begin);
  const auto keys_of = [&](std::int64_t first, std::int64_t last) {
    return row.with_keys(Range{first * lists.block - row.first_key_index,
                               (last + 1) * lists.block - row.first_key_index}
                             .within(row.keys));
  };
  std::int64_t least = highest<std::int32_t>;
  std::int64_t greatest = -1;
  lists.for_each_given(list, [&](std::int64_t entry) {
    if (entry >= 0) least = std::min(least, entry);
    greatest = std::max(greatest, entry);
  });
  const Region span = keys_of(least, greatest);
  constexpr std::int32_t longest_scan = 256;  // as the span may be far longer than the list
  if (greatest < 0 || span.empty() || !search.bound(span, longest_scan).happens.hi) return;
  lists.for_each_given(list, [&](std::int64_t entry) {
    if (entry >= 0 && !keys_of(entry, entry).empty())
      search_all(keys_of(entry, entry), probe_of(search), search.look);
  });
}

}  // namespace

std::string out_of_range_text(const Region& pair, const OutOfRange& out_of_range) {
  const TableInfo& table = *out_of_range.table;
  return error_text(
      table.stage,
      {"lookup reads index ", out_of_range.index, " on axis ", out_of_range.axis, " of ",
       table.name, ", expected one within its shape ", shape_text(table.array), ", at batch ",
       pair.batches.begin, ", head ", pair.heads.begin, ", q_pos ",
       pair.query_offset + pair.queries.begin, ", k_pos ", pair.key_offset + pair.keys.begin});
}

void refuse_out_of_range(const Batch& batch, bool readable, const OutOfRangeSearch& search) {
  if (!readable && batch.varies_by_sequence()) return;  // nothing is known to be in use
  const auto probe = probe_of(search);
  for_each_region(batch, readable, [&](Region region) {
    if (!search.bound(region, 0).happens.hi) return;
    search_edges(region, nullptr, 0, probe);  // the corners, which no limit may cut short
    for (const Axis along : axes) {
      if ((region.*along).size() > 2) search_edges(region, along, 0, probe);
    }
    if (search.look) search_all(without_repeats(region, search), probe, search.look);
  });
}

void refuse_out_of_range(const Batch& batch, const KeyLists& lists, const OutOfRangeSearch& listed,
                         const OutOfRangeSearch& unlisted) {
  for_each_region(batch, true, [&](const Region& region) {
    if (unlisted.bound(region, 0).happens.hi)
      search_all(without_repeats(region, unlisted), probe_of(unlisted), unlisted.look);
    if (!listed.bound(region, 0).happens.hi) return;
    const std::int64_t heads =
        lists.indices.extent[1] > 1 ? lists.heads_per_list : region.heads.size();
    for (std::int64_t item = region.batches.begin; item < region.batches.end; ++item) {
      for (std::int64_t head = region.heads.begin; head < region.heads.end; head += heads) {
        Region row = with(region, &Region::batches, {item, item + 1});
        row.heads = {head, head + heads};
        for (std::int64_t query = region.queries.begin; query < region.queries.end; ++query) {
          row.queries = {query, query + 1};
          search_list(without_repeats(row, listed), lists, listed);
        }
      }
    }
  });
}

}  // namespace heed::detail
