#pragma once

// Cuts the query rows of a head into blocks, none of which spans two sequences of a ragged batch.

#include <cstdint>

#include "heed/detail/core/batch.hpp"

namespace heed::detail {

/// The blocks in one head of one of Batch::query_batches. For a ragged batch this is an upper bound
/// that needs no look at the starts, which may be on a device. Some blocks are then empty.
HEED_DETAIL_FUNCTION std::int64_t row_block_count(const Batch& sequences, std::int64_t block_rows) {
  return sequences.is_ragged() ? sequences.queries() / block_rows + sequences.batches()
                               : divide_up(sequences.queries(), block_rows);
}

struct RowBlock {
  std::int64_t batch;
  Range rows;  ///< whether or not they are in use
};

HEED_DETAIL_FUNCTION RowBlock row_block(const Batch& sequences, std::int64_t block_rows,
                                        std::int64_t query_batch, std::int64_t index) {
  std::int64_t batch = query_batch;
  if (sequences.is_ragged()) {
    // Each earlier sequence ends in at most one block that is not full.
    const auto first_block = [&](std::int64_t sequence) {
      return sequences.first_row(sequence) / block_rows + sequence;
    };
    batch = sequences.last_sequence(first_block, index);
    index -= first_block(batch);
  }
  const Range all = sequences.rows_of(batch);
  const std::int64_t first = all.begin + index * block_rows;
  return {batch, Range{first, first + block_rows}.within(all)};
}

}  // namespace heed::detail
