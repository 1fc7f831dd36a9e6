#pragma once

#include <cstdint>

#include "heed/detail/core/batch.hpp"
#include "heed/detail/core/storage.hpp"

namespace heed::detail {

/// Writes new rows into one cache. They are the batch's queries, and the cache holds its keys, so
/// the new rows have the positions of each sequence's last keys.
struct AppendJob : Batch {
  AppendJob(Side of, const Array& new_rows, const OperandRows& into, const Array& cache_lengths,
            const Array& starts)
      : side(of), rows(new_rows), entries(into.entries), storage(into.storage) {
    shape = {rows.extent[0], rows.extent[1], entries.extent[1], RowWindow::whole(rows.extent[2]),
             RowWindow::whole(into.rows())};
    query_starts = starts;
    key_lengths = {"cache_lengths", 0, cache_lengths};
  }

  const char* name() const { return side == Side::keys ? "k" : "v"; }
  HEED_DETAIL_FUNCTION OperandRows cache() const { return {entries, storage}; }

  Side side;  ///< whether it is the cache of K or of V
  Array rows;
  Array entries;
  Storage storage;
};

}  // namespace heed::detail
