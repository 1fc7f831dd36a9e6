#pragma once

// Cuts the query rows of a head into blocks, none of which spans two sequences of a ragged batch.

#include <cstdint>

#include "heed/detail/core/batch.hpp"

namespace heed::detail {

/// For each of Batch::query_batches. It needs no look at the starts, so some blocks are empty.
HEED_DETAIL_FUNCTION std::int64_t row_block_count(const Batch& sequences, std::int64_t block_rows) {
  return sequences.is_ragged() ? sequences.queries() / block_rows + sequences.batches()
                               : divide_up(sequences.queries(), block_rows);
}

struct RowBlock {
  std::int64_t batch;
  Range rows;  ///< in use or not
};

HEED_DETAIL_FUNCTION RowBlock row_block(const Batch& sequences, std::int64_t block_rows,
                                        std::int64_t query_batch, std::int64_t index) {
  std::int64_t batch = query_batch;
  if (sequences.is_ragged()) {
    // Each sequence before wastes at most one block.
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
