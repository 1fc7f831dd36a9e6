// A picture in shaded characters, which needs no colour and survives a log.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "heed/dsl/error.hpp"
#include "reference/src/draw/picture.hpp"
#include "reference/src/number_text.hpp"

namespace heed::detail {
namespace {

constexpr std::array shades{"·", "░", "▒", "▓", "█"};
constexpr int shade_count = shades.size();

const char* shade(int level) { return shades[static_cast<std::size_t>(level)]; }

const char* mask_shade(const Picture&, const Pixel& pixel) {
  return shade(kept_level(pixel, shade_count));
}

const char* bias_shade(const Picture& picture, const Pixel& pixel) {
  if (pixel.kept == 0) return shade(0);
  return std::isfinite(pixel.bias) ? shade(1 + picture.bias_level(pixel, shade_count - 1)) : "!";
}

const char* tile_shade(const Picture&, const Pixel& pixel) {
  return shade(2 * static_cast<int>(pixel.tiles));
}

std::string legend_text(const Picture& picture) {
  const TileCounts& counts = picture.counts;
  std::string text = concatenate(
      {"mask   · none  ░▒▓ some  █ all; ", kept_share(counts), " of the pairs are kept\n"});
  if (picture.has_bias) {
    text += "bias   · masked";
    if (picture.bias.lo < picture.bias.hi)
      text += concatenate({"  ", figure(picture.bias.lo, 3), " ░▒▓█"});
    if (picture.bias.lo == picture.bias.hi) text += "  █";
    if (picture.has_finite_bias()) text += " " + figure(picture.bias.hi, 3);
    text += picture.has_non_finite_bias() ? "  ! not finite\n" : "\n";
  }
  const auto share = [&](std::int64_t count) { return percentage(count, counts.tiles()); };
  return text +
         concatenate({"tiles  · empty ", share(counts.empty), "  ▒ partial ", share(counts.partial),
                      "  █ full ", share(counts.full), "; each ", tile_text(picture.tiling), "\n"});
}

}  // namespace

std::string terminal_text(const Picture& picture, int panel_width) {
  struct Panel {
    std::string title;
    const char* (*shade)(const Picture&, const Pixel&);
  };
  std::vector<Panel> panels{{"mask", mask_shade}, {"bias", bias_shade}, {"tiles", tile_shade}};
  if (!picture.has_bias) panels.erase(panels.begin() + 1);
  const int cell_width = 2 * picture.columns <= panel_width ? 2 : 1;
  const int width = cell_width * picture.columns;
  constexpr int longest_title = 5;
  constexpr int gap = 3;
  const int pitch = std::max(width, longest_title) + gap;

  std::string text = picture.caption + "\n";
  const auto pad = [&](int used) { text.append(static_cast<std::size_t>(pitch - used), ' '); };
  const auto end_line = [&] { text.erase(text.find_last_not_of(' ') + 1) += '\n'; };
  for (const Panel& panel : panels) {
    text += panel.title;
    pad(static_cast<int>(panel.title.size()));
  }
  end_line();
  for (int row = 0; row < picture.rows; ++row) {
    for (const Panel& panel : panels) {
      for (int place = 0; place < width; ++place) {
        const Pixel& pixel = picture.at(row, place / cell_width);
        text += pixel.in_use ? panel.shade(picture, pixel) : " ";
      }
      pad(width);
    }
    end_line();
  }
  return text + legend_text(picture);
}

}  // namespace heed::detail
