#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// Where a row of `append` goes, in a problem whose Q is the new rows and whose K is the cache.
struct NewRow {
  HEED_DETAIL_FUNCTION NewRow(const Problem& problem, std::int64_t query_batch, std::int64_t row)
      : number(query_batch * problem.queries() + row), batch(problem.sequence_with(query_batch, row)) {
    const Stored cache = problem.stored(Side::keys);
    const Range added = problem.sequence(batch).queries;
    const std::int64_t length = problem.key_lengths.get(batch, cache.rows());
    if (!added.contains(row) || length > cache.rows() || length < added.end - row) return;
    key = length - (added.end - row);
    slot = cache.slot(batch, key);
    const Array& pages = cache.storage.pages;
    has_slot = !pages.is_present() || pages.integer(key / cache.entries.extent[2], batch) == slot.block;
  }

  std::int64_t number;  ///< among all the new rows of a head
  std::int64_t batch;
  std::int64_t key = -1;  ///< negative if the sequence is idle, or its length is wrong
  RowSlot slot = {};
  bool has_slot = false;  ///< whether it has a key, and any page of that is in the pool
};

}  // namespace heed::detail
