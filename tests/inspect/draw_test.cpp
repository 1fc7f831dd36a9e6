#include <sstream>
#include <string>

#include "inspect/common.hpp"

namespace heed::test {
namespace {

using namespace placeholders;

std::string drawn(const auto& variant, const DrawOptions& options) {
  std::ostringstream page;
  draw(variant, options, page);
  return page.str();
}

/// Each line of a picture, as far as it is the first panel.
std::string mask_panel(const std::string& page, int lines) {
  std::istringstream text(page);
  std::string panel;
  std::string line;
  for (int n = 0; n < lines + 2 && std::getline(text, line); ++n) {
    if (n >= 2) panel += line.substr(0, line.find(' ')) + "\n";
  }
  return panel;
}

auto sloped_window(int size, int sinks) {
  return AlibiBias(alibi_slopes(8)) |
         Mask(k_pos <= q_pos && (q_pos - k_pos < size || k_pos < sinks)) | Softmax();
}

TEST(Draw, ShowsSelectedKeys) {
  const auto indices =
      table_of<int>([](Index, Index, Index i, Index n) { return n * (i / 2); }, 1, 1, 6, 2);
  EXPECT_EQ(mask_panel(drawn(SelectedKeys(indices, 2) | CausalMask(), {.tokens = 6}), 6),
            "██··········\n"
            "████········\n"
            "██████······\n"
            "████████····\n"
            "████····██··\n"
            "████····████\n");
}

TEST(Draw, ShowsEachPairOfAShortSequence) {
  EXPECT_THAT(drawn(sloped_window(2, 1), {.tokens = 5, .head = 1}),
              testing::StartsWith("5 queries down, 5 keys across; batch item 0, head 1\n"
                                  "mask         bias         tiles\n"
                                  "██········   ██········   ▒▒▒▒▒▒▒▒▒▒\n"
                                  "████······   ████······   ▒▒▒▒▒▒▒▒▒▒\n"
                                  "██████····   ▓▓████····   ▒▒▒▒▒▒▒▒▒▒\n"
                                  "██··████··   ▒▒··████··   ▒▒▒▒▒▒▒▒▒▒\n"
                                  "██····████   ░░····████   ▒▒▒▒▒▒▒▒▒▒\n"
                                  "mask   · none  ░▒▓ some  █ all; 48% of the pairs are kept\n"
                                  "bias   · masked  -1 ░▒▓█ 0\n"));
}

TEST(Draw, KeepsLinesOnePairWideAtAnyLength) {
  const auto variant = sloped_window(1, 1);
  for (const Index tokens : {1'000'000, 2'000'000'000}) {
    EXPECT_EQ(mask_panel(drawn(variant, {.tokens = tokens, .cells = 8}), 4),
              "░░······\n"
              "░·░░····\n"
              "░···░░··\n"
              "░·····░░\n");
  }
}

TEST(Draw, LeavesPaddingBlank) {
  const std::string page = drawn(Windowed(4, 2).pipeline(), {.batch = 1});
  EXPECT_THAT(page,
              HasSubstr("\n██··       ██··       ▒▒▒▒\n████       ░░██       ▒▒▒▒\n\n\nmask"));
}

TEST(Draw, PaintsEachCellOfTheSvgOnce) {
  const std::string svg = to_svg(sloped_window(300, 0), {.tokens = 1024, .cells = 16});
  EXPECT_THAT(svg, testing::StartsWith("<svg xmlns="));
  EXPECT_THAT(svg, testing::EndsWith("</svg>\n"));
  // Follows the strokes of the first panel.
  std::istringstream panel(svg.substr(0, svg.find("</g>")));
  std::string colours[16][16];
  for (std::string line; std::getline(panel, line);) {
    if (!line.starts_with("<path stroke=")) continue;
    std::istringstream strokes(line.substr(line.find('m')));
    char letter = 0;
    for (int x = 0, y = 0, right = 0, down = 0, length = 0;
         strokes >> letter >> right >> down >> letter >> length;) {
      for (x += right, y += down; length-- > 0; ++x)
        colours[y][x] += line.substr(line.find('#'), 7);
    }
  }
  for (int n = 0; n < 256; ++n) {
    const int back = n / 16 - n % 16;  // in cells of 64, so the window ends within the fifth
    const std::string& colour = colours[n / 16][n % 16];
    EXPECT_EQ(colour.size(), 7U);
    EXPECT_EQ(colour == colours[0][15], back < 0 || back > 5) << n;
    EXPECT_EQ(colour == colours[1][0], 1 <= back && back <= 3) << n;
  }
}

TEST(Draw, RefusesBadOptions) {
  const auto refusal = [](const DrawOptions& options, const char* words) {
    EXPECT_THAT([&] { drawn(sloped_window(2, 1), options); },
                ThrowsMessage<Error>(HasSubstr(words)));
  };
  refusal({}, "tokens is 0, expected a length");
  refusal({.tokens = -1}, "tokens is -1");
  refusal({.tokens = 4, .head = 8}, "head is 8, expected at least 0 and less than 8");
  refusal({.tokens = 4, .cells = 2000}, "cells is 2000");
  EXPECT_THAT([] { drawn(Windowed(4, 2).pipeline(), {.tokens = 9}); },
              ThrowsMessage<Error>(HasSubstr("as Scores gives the lengths")));
}

}  // namespace
}  // namespace heed::test
