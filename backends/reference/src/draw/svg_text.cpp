// A picture as SVG. The cells of one colour are one path of horizontal strokes, which keeps it
// small.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "heed/dsl/error.hpp"
#include "reference/src/draw/picture.hpp"
#include "reference/src/number_text.hpp"

namespace heed::detail {
namespace {

using Colour = std::uint32_t;  // 0xRRGGBB

constexpr Colour paper = 0xffffff;  // also of rows and keys that are not in use
constexpr Colour masked = 0xe9ebef;
constexpr Colour non_finite = 0xe0119d;
constexpr std::array<Colour, 2> kept_ramp{0xa3bfe0, 0x1d4e89};
constexpr std::array<Colour, 4> bias_ramp{0x2b1d52, 0x9c3a6b, 0xe8823c, 0xf9de7a};
constexpr std::array<Colour, 3> tile_colours{masked, 0xf0a33c, 0x1d4e89};  // by Coverage
constexpr int kept_levels = 10;
constexpr int bias_levels = 24;

constexpr int panel_size = 256;  // in SVG pixels, as are all lengths below
constexpr int panel_gap = 24;
constexpr int panel_top = 50;
constexpr int legend_indent = 68;  // room for the label at the low end of a ramp

/// The colour of one of `levels` evenly spaced places on a ramp, by linear interpolation.
template <std::size_t Stops>
Colour along(const std::array<Colour, Stops>& ramp, int level, int levels) {
  const double place = static_cast<double>(level * (Stops - 1)) / (levels - 1);
  const auto stop = std::min(static_cast<std::size_t>(place), Stops - 2);
  Colour colour = 0;
  for (const int shift : {16, 8, 0}) {
    const double mixed = std::lerp(ramp[stop] >> shift & 0xff, ramp[stop + 1] >> shift & 0xff,
                                   place - static_cast<double>(stop));
    colour |= static_cast<Colour>(std::lround(mixed)) << shift;
  }
  return colour;
}

std::string colour_text(Colour colour) {
  std::string text = "#";
  for (int shift = 20; shift >= 0; shift -= 4) text += "0123456789abcdef"[colour >> shift & 0xf];
  return text;
}

class Canvas {
 public:
  explicit Canvas(const Picture& picture) : picture_(picture) {}

  /// Starts the next panel, in which cells have the colours that `colour_of(pixel)` gives.
  template <class ColourOf>
  void panel(const char* title, const std::string& detail, const ColourOf& colour_of) {
    left_ = width_;
    width_ += panel_size + panel_gap;
    label(0, panel_top - 8,
          concatenate({"<tspan font-weight='bold'>", title, ":</tspan> ", detail}));
    cells([&](int row, int column) {
      const Pixel& pixel = picture_.at(row, column);
      return pixel.in_use ? colour_of(pixel) : paper;
    });
    body_ += concatenate({"<rect x='", left_, "' y='", panel_top, "' width='", panel_size,
                          "' height='", panel_size, "' fill='none' stroke='#8a919c'/>\n"});
  }

  /// Draws a block of colour on a `line` of the legend, below the panel.
  void swatch(int x, int line, Colour colour, int width = 10) {
    body_ += concatenate({"<path d='M", left_ + x, " ", baseline(line) - 9, "h", width, "v10h-",
                          width, "z' fill='", colour_text(colour), "'/>"});
  }

  /// Adds a swatch with its label to the legend.
  void entry(int x, int line, Colour colour, const std::string& words) {
    swatch(x, line, colour);
    label(x + 15, baseline(line), words);
  }

  /// Adds a colour ramp to the legend, with a label at each end.
  template <std::size_t Stops>
  void scale(const std::array<Colour, Stops>& ramp, int levels, const std::string& low,
             const std::string& high) {
    constexpr int start = legend_indent;
    constexpr int length = 120;
    label(start - 5, baseline(0), low, " text-anchor='end'");
    for (int level = 0; level < levels; ++level) {
      const int from = length * level / levels;
      swatch(start + from, 0, along(ramp, level, levels), length * (level + 1) / levels - from);
    }
    label(start + length + 5, baseline(0), high);
  }

  std::string document() const {
    const int height = baseline(2) + 12;
    return concatenate(
        {"<svg xmlns='http://www.w3.org/2000/svg' width='", width_, "' height='", height,
         "' viewBox='0 0 ", width_, " ", height,
         "' font-family='sans-serif' font-size='12' fill='#22262d' shape-rendering='crispEdges'>\n",
         "<rect width='100%' height='100%' fill='", colour_text(paper), "'/>\n<text x='", panel_gap,
         "' y='20' fill='#5b6370'>", picture_.caption, "</text>\n", body_, "</svg>\n"});
  }

 private:
  static int baseline(int line) { return panel_top + panel_size + 20 + 16 * line; }

  void label(int x, int y, const std::string& words, const char* attributes = "") {
    body_ +=
        concatenate({"<text x='", left_ + x, "' y='", y, "'", attributes, ">", words, "</text>\n"});
  }

  void cells(FunctionRef<Colour(int, int)> colour_at) {
    if (picture_.pixels.empty()) return;
    struct Path {
      std::string strokes = "M0 .5";
      int x = 0;
      int y = 0;
    };
    std::map<Colour, Path> paths;
    for (int row = 0; row < picture_.rows; ++row) {
      for (int begin = 0, end = 0; begin < picture_.columns; begin = end) {
        const Colour colour = colour_at(row, begin);
        while (end < picture_.columns && colour_at(row, end) == colour) ++end;
        Path& path = paths[colour];
        path.strokes += concatenate({"m", begin - path.x, " ", row - path.y, "h", end - begin});
        path.x = end;
        path.y = row;
      }
    }
    body_ += concatenate({"<g fill='none' transform='translate(", left_, " ", panel_top, ") scale(",
                          figure(1.0 * panel_size / picture_.columns, 6), " ",
                          figure(1.0 * panel_size / picture_.rows, 6), ")'>\n"});
    for (const auto& [colour, path] : paths) {
      body_ += concatenate({"<path stroke='", colour_text(colour), "' d='", path.strokes, "'/>\n"});
    }
    body_ += "</g>\n";
  }

  const Picture& picture_;
  std::string body_;
  int left_ = 0;
  int width_ = panel_gap;
};

void add_mask(const Picture& picture, Canvas& canvas) {
  canvas.panel("Mask", kept_share(picture.counts) + " of the pairs kept", [](const Pixel& pixel) {
    const int level = kept_level(pixel, kept_levels);
    return level == 0 ? masked : along(kept_ramp, level - 1, kept_levels - 1);
  });
  canvas.scale(kept_ramp, kept_levels - 1, "few kept", "all");
  canvas.entry(legend_indent, 1, masked, "none");
}

void add_bias(const Picture& picture, Canvas& canvas) {
  canvas.panel("Bias", "what a score of 0 becomes", [&](const Pixel& pixel) {
    if (pixel.kept == 0) return masked;
    return std::isfinite(pixel.bias)
               ? along(bias_ramp, picture.bias_level(pixel, bias_levels), bias_levels)
               : non_finite;
  });
  if (picture.bias.lo < picture.bias.hi) {
    canvas.scale(bias_ramp, bias_levels, figure(picture.bias.lo, 3), figure(picture.bias.hi, 3));
  } else if (picture.has_finite_bias()) {
    canvas.entry(legend_indent, 0, bias_ramp.back(), figure(picture.bias.hi, 3));
  }
  if (picture.has_non_finite_bias()) canvas.entry(legend_indent, 1, non_finite, "not finite");
}

void add_tiles(const Picture& picture, Canvas& canvas) {
  const TileCounts& counts = picture.counts;
  canvas.panel("Tiles", tile_text(picture.tiling), [](const Pixel& pixel) {
    return tile_colours[static_cast<std::size_t>(pixel.tiles)];
  });
  const auto share = [&](std::int64_t count) { return percentage(count, counts.tiles()); };
  canvas.entry(0, 0, tile_colours[0], "empty, so skipped: " + share(counts.empty));
  canvas.entry(0, 1, tile_colours[1], "partial: " + share(counts.partial));
  canvas.entry(0, 2, tile_colours[2], "full: " + share(counts.full));
}

}  // namespace

std::string svg_text(const Picture& picture) {
  Canvas canvas(picture);
  add_mask(picture, canvas);
  if (picture.has_bias) add_bias(picture, canvas);
  add_tiles(picture, canvas);
  return canvas.document();
}

}  // namespace heed::detail
