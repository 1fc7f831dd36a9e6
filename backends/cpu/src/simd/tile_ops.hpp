#pragma once

// The tile arithmetic that no variant changes, compiled for each Highway target.
//
// A panel is a matrix with one block's queries along its columns, that is, along the vector lanes.
// Its rows are `pitch` apart and aligned to a vector. The block's queries, scores, softmax state
// and output are all panels. So K and V are read by broadcast, and a row's maximum and sum need no
// shuffles.

#include <cstdint>
#include <limits>
#include <numbers>

#include "cpu/src/common/matrix.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// A panel is at most this many vectors wide. With 16 registers, 4 rows of 3 sums leave 3 for a row
/// of the panel and 1 for a broadcast.
inline constexpr int panel_vectors = 3;
inline constexpr int max_block_rows = panel_vectors * widest_vector;

/// Below this, the softmax takes e^x to be 0.
template <class Real>
inline constexpr Real underflow_exponent =
    (1 - std::numeric_limits<Real>::max_exponent) * std::numbers::ln2_v<Real>;

struct PanelPart {
  Range rows;
  Range columns;
};

/// The online softmax of one block: a row of a panel each.
template <class Real>
struct SoftmaxState {
  Real* row_max;  ///< the greatest score so far; at first the least finite number
  Real* row_sum;  ///< the sum of 2^headroom * e^(score - peak)
  Real* rescale;  ///< the factor by which the last tile shrank what came before it
};

template <class Real>
struct TileOps {
  const char* target;  ///< Highway's name for it
  Isa isa;
  std::int64_t lanes;       ///< in a vector
  std::int64_t block_rows;  ///< the most queries in a panel
  std::int64_t pitch;       ///< of a panel

  /// Copy a matrix of any element type and strides, converting it.
  void (*load)(const Matrix& from, Rows<Real> to);
  void (*store)(Rows<Real> from, const Matrix& to);

  /// to[c][r] = factor * from[r][c]. Both must have room for counts rounded up to whole vectors.
  void (*transpose)(Rows<Real> from, std::int64_t rows, std::int64_t columns, Real factor,
                    Rows<Real> to);

  // In the rest, `queries` is the number of columns in use. Whole vectors are computed.

  /// scores[key] = the sum over f of keys[key][f] * q[f]
  void (*score)(Rows<Real> keys, std::int64_t key_count, std::int64_t head_dim, const Real* q,
                std::int64_t queries, Real* scores, Prefetcher& prefetcher);

  /// Takes a tile into the softmax, and turns its scores into 2^headroom * e^(score - peak). An
  /// exponential below the normal range is 0. If all would be, it does nothing and returns false.
  bool (*softmax_step)(Real* scores, std::int64_t key_count, std::int64_t queries, int headroom,
                       SoftmaxState<Real> state);

  /// out[f] = rescale * out[f] + the sum over keys of values[key][f] * weights[key]. If `guarded`,
  /// a term whose weight is 0 is left out even if its value is not finite; other bits are the same.
  void (*accumulate)(Rows<Real> values, std::int64_t key_count, std::int64_t head_dim,
                     const Real* weights, const Real* rescale, std::int64_t queries, bool guarded,
                     Real* out, Prefetcher& prefetcher);

  /// Multiplies each column by its factor. Returns a bit for each column that is not all finite.
  std::uint64_t (*scale_columns)(Real* panel, std::int64_t rows, std::int64_t queries,
                                 const Real* factors);

  void (*scale)(Real* panel, std::int64_t rows, std::int64_t queries, Real factor);

  /// The least part of a mask panel that holds all of its nonzero entries, and starts at a vector.
  PanelPart (*kept_part)(const Real* keep, std::int64_t rows, std::int64_t queries);

  /// Sets to `masked` the scores whose entry in `keep` is 0.
  void (*mask)(Rows<Real> keep, std::int64_t rows, std::int64_t columns, Real masked,
               Rows<Real> scores);

  /// The least absolute value in a panel, NaN aside.
  Real (*min_abs)(const Real* panel, std::int64_t rows, std::int64_t queries);

  /// The greatest sum of the squares of a row, or infinity if one is NaN. It reads nothing else.
  Real (*max_squared_norm)(Rows<Real> from, std::int64_t rows, std::int64_t columns);

  // The rest are for the backward pass.

  /// Turns scores into factor * e^(score - peak), or 0 where that is negligible. Returns false if
  /// all are 0.
  bool (*recompute_p)(Real* scores, std::int64_t key_count, std::int64_t queries,
                      const Real* row_maxes, const Real* factors);

  /// gradient = weight * (gradient - delta), and 0 where the weight is.
  void (*softmax_backward)(const Real* weights, std::int64_t key_count, std::int64_t queries,
                           const Real* deltas, Real* gradient);

  /// to = from * to, and 0 where either is.
  void (*chain)(const Real* from, std::int64_t rows, std::int64_t queries, Real* to);

  /// sums[column - slant * row] += panel[row][column]. It adds 0 for up to a vector beyond.
  void (*add_rows)(const Real* panel, std::int64_t rows, std::int64_t queries, std::int64_t skew,
                   Real* sums);

  /// The sum of weights[n] * terms[n] where the weight is not 0. Both are aligned and padded.
  Real (*weighted_sum)(const Real* weights, const Real* terms, std::int64_t count);
};

/// For the best target that this machine has.
template <class Real>
const TileOps<Real>& tile_ops();
template <>
const TileOps<float>& tile_ops();
template <>
const TileOps<double>& tile_ops();

}  // namespace heed::detail::cpu
