#pragma once

#include <cstdint>

namespace heed {

/// The operands of one row of a benchmark. The queries are the last tokens.
struct Shape {
  std::int64_t batches;
  std::int64_t heads;
  std::int64_t kv_heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t width;        ///< the head dim
  bool token_major = false;  ///< stored as (batch, token, head, feature), as a projection leaves it
};

}  // namespace heed
