#pragma once

#include <cstdint>

#include "heed/detail/core/append/job.hpp"

namespace heed::detail {

/// Where a row of `append` goes.
struct NewRow {
  HEED_DETAIL_FUNCTION NewRow(const AppendJob& job, std::int64_t query_batch, std::int64_t row)
      : number(query_batch * job.queries() + row), batch(job.sequence_with(query_batch, row)) {
    const OperandRows cache = job.cache();
    const Range added = job.sequence(batch).queries;
    const std::int64_t length = job.key_lengths.get(batch, cache.rows());
    if (!added.contains(row) || length > cache.rows() || length < added.end - row) return;
    key = length - (added.end - row);
    slot = cache.slot(batch, key);
    const Array& pages = cache.storage.pages;
    has_slot =
        !pages.is_present() || pages.integer(key / cache.entries.extent[2], batch) == slot.block;
  }

  std::int64_t number;  ///< among all the new rows of a head
  std::int64_t batch;
  std::int64_t key = -1;  ///< negative if the sequence is idle, or its length is wrong
  RowSlot slot = {};
  bool has_slot = false;  ///< whether `key` is valid, and its page, if any, is in the pool
};

}  // namespace heed::detail
