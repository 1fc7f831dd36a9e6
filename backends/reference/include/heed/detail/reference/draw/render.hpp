#pragma once

// The interface from `draw` in the user's file to the rendering in src/draw/, which is compiled
// once.

#include <cstdint>
#include <string>
#include <vector>

#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/reference/tiles/statistics.hpp"

namespace heed {

/// What `draw` and `to_svg` show: one head of one sequence.
struct DrawOptions {
  /// The number of queries and of keys, for stages that have no Scores in front of them.
  std::int64_t tokens = 0;
  std::int64_t batch = 0;
  std::int64_t head = 0;
  /// The most cells across a panel, up to 1024. By default as many as fit a terminal, or 64 in SVG.
  int cells = 0;
};

namespace detail {

enum class PictureFormat { terminal, svg };

/// The final score of a pair whose score was 0 before the stages.
using BiasAt = FunctionRef<double(const Region&, std::int64_t query, std::int64_t key)>;

/// The text of a picture. `bias` is empty if no stage changes the score.
std::string render(const TiledMask& tiled_mask, BiasAt bias, const DrawOptions& options,
                   PictureFormat format);

struct DummyShape {
  std::int64_t batches;
  std::int64_t heads;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t head_dim;
};

/// The shape of operands that would suit stages with these tables. The head dim is 0 unless a table
/// fixes it.
DummyShape dummy_shape(const std::vector<const TableInfo*>& tables, const DrawOptions& options);

}  // namespace detail
}  // namespace heed
