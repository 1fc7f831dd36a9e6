#pragma once

#include <cstdint>

#include "heed/detail/gpu/common/columns.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/decode/slots.hpp"
#include "heed/detail/gpu/gather/merge_lists.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail::gpu {

/// The tasks of a kernel that gathers keys. Each is one run of queries, in some of the heads that
/// share a list and a KV head. Adjacent tasks are adjacent queries, which tend to name the same
/// keys.
template <class Mma>
class GatherTasks {
 public:
  /// As many queries as would otherwise leave rows of the smallest team idle. Neighbours seldom
  /// name the same short block, and then a longer run would only add work.
  static int run_length(const Problem& problem, const KeyLists& lists) {
    constexpr std::int64_t long_block = 16;
    constexpr std::int64_t longest_list = 1 << 20;  // so that a union's length is an int
    const std::int64_t length = lists.indices.extent[3];
    if (lists.block < long_block || length == 0 || length > longest_list || problem.queries() == 1)
      return 1;
    const std::int64_t heads = lists.group_size(problem.heads() / problem.kv_heads());
    return static_cast<int>(max<std::int64_t>(min_decode_rows<Mma> / heads, 1));
  }

  GatherTasks(const Problem& problem, const QueryRuns& runs)
      : runs_(runs),
        group_(static_cast<int>(runs.lists.group_size(problem.heads() / problem.kv_heads()))),
        chunks_(static_cast<int>(divide_up(group_, gpu::team_rows<Mma>))),
        heads_(static_cast<int>(divide_up(group_, chunks_))),
        count_(problem.query_batches() * problem.heads() / group_ * chunks_ * problem.queries()) {
    constexpr std::int64_t most_keys = highest<std::int32_t> / 2;  // each may take two slots
    if (Mma::visits_unlisted && max(problem.total_keys(), problem.queries()) > most_keys) {
      fail("run", {"a mask that keeps more than its listed keys takes at most ", most_keys,
                   " keys and queries on a GPU"});
    }
  }

  HEED_DETAIL_FUNCTION std::int64_t count() const { return count_; }
  int team_rows() const { return static_cast<int>(round_up(heads_, min_decode_rows<Mma>)); }

  /// A query that is not in use gets no keys, and no sink. One within a run has no rows.
  HEED_DETAIL_FUNCTION Task task(const Problem& problem, std::int64_t index) const {
    const std::int64_t query = index % problem.queries();
    const std::int64_t chunk = index / problem.queries();
    const std::int64_t group_head = chunk / chunks_ * group_ % problem.heads();
    const std::int64_t head = group_head + chunk % chunks_ * heads_;
    const std::int64_t batch =
        problem.sequence_with(chunk / chunks_ * group_ / problem.heads(), query);

    Task task{clamped_sequence(problem, batch, head)};
    Region& pairs = task.pairs;
    pairs.heads.end = min(head + heads_, group_head + group_);
    task.is_first_split = pairs.queries.contains(query);
    const Range run =
        task.is_first_split ? runs_.from(query, pairs.queries) : Range{query, query + 1};
    task.rows = static_cast<int>(pairs.heads.size() * run.size());
    const KeyLists& lists = runs_.lists;
    SortedList list = lists.sorted_list(lists.number_of(batch, head, query));
    if (run.size() > 1) {
      list = {runs_.unions + runs_.place_of(problem, batch, head, query) * list.length,
              static_cast<std::int32_t>(run.size() * list.length)};
    }
    task.columns = {list, lists.block, pairs.first_key_index, pairs.keys, run.size() == 1};
    pairs.keys = task.is_first_split ? task.columns.slots<Mma>(pairs.keys) : Range{};
    pairs.queries = run;
    return task;
  }

 private:
  QueryRuns runs_;
  int group_;
  int chunks_;  ///< of a group
  int heads_;   ///< of a chunk
  std::int64_t count_;
};

}  // namespace heed::detail::gpu
