// The host's check and sort of lists of keys.

#include "heed/detail/core/key_lists.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "heed/dsl/error.hpp"

namespace heed::detail {

namespace {

constexpr std::int64_t word_bits = 64;
/// A bitmap of this many words fits on the stack, and in L1.
constexpr std::int64_t most_words = 4096;

/// Sorts by setting a bit for each entry. Returns the end of the result.
std::int32_t* sort_by_bitmap(const KeyLists& lists, std::int64_t list, std::int64_t blocks,
                             std::int32_t* to) {
  std::array<std::uint64_t, most_words> memory;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::uint64_t* const words = memory.data();
  const std::int64_t count = divide_up(blocks, word_bits);
  std::fill_n(words, count, 0);
  lists.for_each_given(list, [&](std::int64_t entry) {
    if (0 <= entry && entry < blocks) words[entry / word_bits] |= 1ULL << entry % word_bits;
  });
  for (std::int64_t n = 0; n < count; ++n) {
    for (std::uint64_t word = words[n]; word != 0; word &= word - 1)
      *to++ = static_cast<std::int32_t>(n * word_bits + std::countr_zero(word));
  }
  return to;
}

std::int32_t* sort_by_comparing(const KeyLists& lists, std::int64_t list, std::int64_t blocks,
                                std::int32_t* to) {
  std::int32_t* end = to;
  lists.for_each_given(list, [&](std::int64_t entry) {
    if (0 <= entry && entry < blocks) *end++ = static_cast<std::int32_t>(entry);
  });
  std::sort(to, end);
  return std::unique(to, end);
}

}  // namespace

void sort_list(const KeyLists& lists, std::int64_t list, std::int64_t blocks) {
  constexpr std::int64_t words_per_entry = 8;  // scanning that many costs less than its comparisons
  const std::int64_t length = lists.indices.extent[3];
  const bool is_dense = blocks <= word_bits * std::min(most_words, words_per_entry * length);
  std::int32_t* const to = lists.sorted + list * length;
  std::fill((is_dense ? sort_by_bitmap : sort_by_comparing)(lists, list, blocks, to), to + length,
            no_block);
}

void check_key_lists(const Batch& sequences, const Listed& lists) {
  const std::int64_t blocks = block_count(sequences, lists);
  const auto& extent = lists.indices.extent;
  for (std::int64_t list = 0; list < lists.count(); ++list) {
    std::int64_t greatest = -1;
    lists.for_each_given(list, [&](std::int64_t entry) { greatest = std::max(greatest, entry); });
    if (greatest < blocks || !is_in_use(sequences, lists, list)) continue;
    fail(lists.info->stage,
         {lists.info->name, " has ", greatest, " at batch ", list / extent[2] / extent[1],
          ", head ", list / extent[2] % extent[1], ", query ", list % extent[2],
          ", expected less than ", blocks, ", as there are ", sequences.total_keys(), " keys",
          lists.block > 1 ? concatenate({" in blocks of ", lists.block}) : ""});
  }
}

}  // namespace heed::detail
