#pragma once

// Formats numbers for the text of `explain`, `draw` and `verify`.

#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>

#include "heed/detail/reference/tiles/statistics.hpp"

namespace heed::detail {

/// A number with at most `digits` significant digits. Adding 0.0 turns -0 into 0.
inline std::string figure(double number, int digits) {
  if (std::isnan(number)) return "nan";
  std::array<char, 32> buffer{};
  char* const first = buffer.data();
  return {first, std::to_chars(first, first + buffer.size(), number + 0.0,
                               std::chars_format::general, digits)
                     .ptr};
}

/// An integer with commas, as in "1,048,576".
inline std::string grouped(std::int64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > (number < 0 ? 4U : 3U);)
    digits.insert(end -= 3, 1, ',');
  return digits;
}

/// A count with its noun, as in "1 tile" and "2,048 tiles".
inline std::string counted(std::int64_t count, const char* noun, const char* plural = nullptr) {
  if (count != 1 && plural != nullptr) return grouped(count) + " " + plural;
  return grouped(count) + " " + noun + (count == 1 ? "" : "s");
}

/// A share as a percentage, which is "0%" or "100%" only if it is so exactly.
inline std::string percentage(std::int64_t part, std::int64_t whole) {
  if (part == 0) return "0%";
  const double share = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (share < 0.01) return "under 0.01%";
  return part < whole && share >= 99.95 ? "over 99.9%" : figure(share, share < 10 ? 2 : 3) + "%";
}

inline std::string kept_share(const TileCounts& counts) {
  const std::string share = percentage(counts.kept_pairs, counts.pairs);
  return counts.exact || share.find(' ') != std::string::npos ? share : "about " + share;
}

inline std::string tile_text(const Tiling& tiling) {
  return counted(tiling.queries, "query", "queries") + " by " + counted(tiling.keys, "key");
}

}  // namespace heed::detail
