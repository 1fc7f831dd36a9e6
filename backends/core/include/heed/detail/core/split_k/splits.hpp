#pragma once

// How a few queries on a long cache are cut up. All of it follows from the sequence's own lengths.

#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// A sequence with no more queries than this is always decoded, and one with more than the next never.
inline constexpr std::int64_t few_queries = 8;
inline constexpr std::int64_t most_decoded_queries = 64;

HEED_DETAIL_FUNCTION bool may_decode(const Problem& problem) {
  return problem.stop == Stop::output && problem.q.is_present();
}

/// Whether a sequence goes to the decode kernel, and not to that for prefill.
HEED_DETAIL_FUNCTION bool is_decoded(const Problem& problem, const Region& sequence) {
  constexpr std::int64_t long_cache = 512;
  const std::int64_t queries = sequence.queries.size();
  return may_decode(problem) && (queries <= few_queries || (queries <= most_decoded_queries &&
                                                            sequence.keys.size() >= long_cache));
}

/// The keys of one split. It grows as the root of the length, and so does the work of merging.
/// Where the rows already make several `chunks`, there are that many times fewer splits.
HEED_DETAIL_FUNCTION std::int64_t split_length(std::int64_t keys, std::int64_t least,
                                               std::int64_t chunks) {
  std::int64_t length = least;
  while (length * length < 4 * keys) length *= 2;
  return length * chunks;
}

/// A bound on the splits of all the chunks, for any length up to `capacity`.
inline std::int64_t most_splits(std::int64_t capacity, std::int64_t least, std::int64_t chunks) {
  const std::int64_t longest = split_length(capacity, least, 1);
  const std::int64_t when_shorter = longest > least ? longest / 8 : 1;
  return max(divide_up(capacity, longest), when_shorter) + chunks - 1;
}

}  // namespace heed::detail
