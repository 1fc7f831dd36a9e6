#pragma once

// One head of a pipeline, as a grid of cells, each of which may stand for very many pairs.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "heed/detail/reference/draw/render.hpp"

namespace heed::detail {

struct Pixel {
  bool in_use = false;
  double kept = 0;                   ///< the share of its pairs; 0 only if no kept pair was found
  double bias = 0;                   ///< at one of its kept pairs
  Coverage tiles = Coverage::empty;  ///< partial if any tile is, or else full if any is
};

struct Picture {
  int rows = 0;
  int columns = 0;
  std::vector<Pixel> pixels;
  bool has_bias = false;
  Interval<double> bias{highest<double>, lowest<double>};  ///< the range of the finite biases

  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::string caption;
  Tiling tiling;
  TileCounts counts;

  const Pixel& at(int row, int column) const {
    return pixels[static_cast<std::size_t>(row) * columns + column];
  }

  bool has_finite_bias() const { return bias.lo <= bias.hi; }
  bool has_non_finite_bias() const {
    return std::ranges::any_of(pixels,
                               [](const Pixel& pixel) { return !std::isfinite(pixel.bias); });
  }

  /// The shade of a finite bias, from 0 to `levels - 1`. The halving keeps the differences from
  /// overflowing.
  int bias_level(const Pixel& pixel, int levels) const {
    if (bias.lo == bias.hi) return levels - 1;
    const double share = (pixel.bias / 2 - bias.lo / 2) / (bias.hi / 2 - bias.lo / 2);
    return std::clamp(static_cast<int>(share * levels), 0, levels - 1);
  }
};

/// The shade of a cell's mask: 0 if it keeps no pair, and `levels - 1` only if it keeps all.
inline int kept_level(const Pixel& pixel, int levels) {
  if (pixel.kept == 0) return 0;
  return pixel.kept >= 1 ? levels - 1 : 1 + static_cast<int>(pixel.kept * (levels - 2));
}

/// The picture of the one head and sequence that `tiled_mask` counts.
Picture rasterise(const TiledMask& tiled_mask, BiasAt bias, int most_rows, int most_columns);

std::string terminal_text(const Picture& picture, int panel_width);
std::string svg_text(const Picture& picture);

}  // namespace heed::detail
