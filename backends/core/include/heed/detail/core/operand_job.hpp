#pragma once

#include <cstdint>

#include "heed/detail/core/batch.hpp"
#include "heed/detail/core/row_blocks.hpp"

namespace heed::detail {

/// Takes the rows in use of one operand through its transforms, into an array of the same shape.
struct OperandJob : Batch {
  Side side = Side::queries;  ///< whose rows in use, and whose positions, the operand has
  Array from;
  Array to;  ///< it may be `from`

  /// The rows of each head are cut into this many blocks.
  HEED_DETAIL_FUNCTION std::int64_t blocks_per_head(std::int64_t block_rows) const {
    return side == Side::queries ? row_block_count(*this, block_rows)
                                 : divide_up(to.extent[2], block_rows);
  }

  HEED_DETAIL_FUNCTION std::int64_t block_count(std::int64_t block_rows) const {
    return to.extent[0] * to.extent[1] * blocks_per_head(block_rows);
  }

  struct Block {
    std::int64_t head;
    Tokens tokens;  ///< those in use, which may be none
  };

  HEED_DETAIL_FUNCTION Block block(std::int64_t block_rows, std::int64_t index) const {
    const std::int64_t count = blocks_per_head(block_rows);
    const std::int64_t outer = index / count / to.extent[1];
    const std::int64_t n = index % count;
    const RowBlock block = side == Side::queries
                               ? row_block(*this, block_rows, outer, n)
                               : RowBlock{outer, {n * block_rows, (n + 1) * block_rows}};
    Tokens tokens = tokens_of(sequence(block.batch), side);
    tokens.rows = block.rows.within(tokens.rows);
    return {index / count % to.extent[1], tokens};
  }
};

}  // namespace heed::detail
