#pragma once

// Which sequences the decode kernel takes, and how it splits their keys. Both follow only from the
// sequence's own lengths, so a result does not depend on the rest of the batch, or on the threads.

#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// So few queries fill neither a CPU's vector lanes nor the rows of a GPU's MMA in prefill. They
/// always go to decode.
inline constexpr std::int64_t few_queries = 8;

/// On a long cache, decode takes up to this many queries, since only it can split the keys among
/// threads. Above that, prefill is as fast.
inline constexpr std::int64_t most_decoded_queries = 64;

/// A shorter cache would make only one full split of 256 keys, so decode has little to gain there.
inline constexpr std::int64_t long_cache = 512;

HEED_DETAIL_FUNCTION bool may_decode(const Problem& problem) {
  return problem.stop == Stop::output && problem.q.is_present();
}

/// Whether a sequence goes to the decode kernel, and not to the prefill kernel.
HEED_DETAIL_FUNCTION bool is_decoded(const Problem& problem, const Region& sequence) {
  const std::int64_t queries = sequence.queries.size();
  return may_decode(problem) && (queries <= few_queries || (queries <= most_decoded_queries &&
                                                            sequence.keys.size() >= long_cache));
}

/// Whether several sequences attend to the very same rows of K and V, as to a shared prefix. Decode
/// then stacks their queries, so that it reads each row once for all of them.
inline bool shares_cache(const Problem& problem) {
  return problem.batches() > 1 && problem.stored(Side::keys).is_shared() &&
         problem.stored(Side::values).is_shared();
}

/// The keys in one split: `least`, doubled until it is at least 2 sqrt(keys). The number of splits,
/// and so the work of combining them, then also grows as the square root. If the query rows already
/// make several `chunks` of tasks, each split is that many times longer.
HEED_DETAIL_FUNCTION std::int64_t split_length(std::int64_t keys, std::int64_t least,
                                               std::int64_t chunks) {
  std::int64_t length = least;
  while (length * length < 4 * keys) length *= 2;
  return length * chunks;
}

/// A bound on the splits of all the chunks, for any length up to `capacity`.
inline std::int64_t most_splits(std::int64_t capacity, std::int64_t least, std::int64_t chunks) {
  const std::int64_t longest = split_length(capacity, least, 1);
  // A cache that is just too short for `longest` has at most longest^2 / 16 keys, in splits of half
  // that length.
  const std::int64_t when_shorter = longest > least ? longest / 8 : 1;
  return max(divide_up(capacity, longest), when_shorter) + chunks - 1;
}

}  // namespace heed::detail
