#pragma once

// The tile arithmetic that is the same for every pipeline, compiled for each Highway target.
//
// A panel is a transposed matrix: one block's queries are its columns, and lie along the vector
// lanes. Its rows are `pitch` apart and aligned to a vector. A block's Q, scores, softmax state and
// output are all panels. So K and V are read by broadcast, and the row max and row sum need no
// shuffles.

#include <cstdint>
#include <limits>
#include <numbers>

#include "cpu/src/common/matrix.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/simd/dot_product.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// A panel is at most this many vectors wide. Of 16 registers, 4 rows of 3 accumulators leave 3 for
/// a row of the panel and 1 for a broadcast.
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

/// The running state of the online softmax. Each array has an entry for each query.
template <class Real>
struct SoftmaxState {
  Real* row_max;  ///< the greatest score so far; at first the least finite number
  Real* row_sum;  ///< the sum of 2^headroom * e^(score - row_max)
  Real* rescale;  ///< e^(old max - new max), for what was summed before the last tile
};

/// A matrix to be multiplied by `lift`, rounded to bfloat16 and packed. Its rows are read, and
/// those of `to` are written, in whole vectors.
template <class Real>
struct Pairing {
  Rows<Real> from;
  std::int64_t rows;
  std::int64_t columns;
  Magnitudes allowed;
  Rows<Pair> to;
  Real lift = 1;
};

/// Each pads with zeros, and returns whether all the lifted entries are allowed. If they are not,
/// the others are still packed. Only float has them, where a vector has several lanes.
template <class Real>
struct PairingOps {
  /// Pairs each even row with the next, as if `zero_rows` came first.
  bool (*rows)(Pairing<Real> pairing, std::int64_t zero_rows);
  bool (*columns)(Pairing<Real> pairing);
};

template <class Real>
struct TileOps {
  const char* target;  ///< Highway's name for the instruction set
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

  PairingOps<Real> pairing;

  // In the rest, `queries` is the number of columns in use. Whole vectors are computed.

  /// scores[key] = the sum over f of keys[key][f] * q[f]
  void (*score)(Rows<Real> keys, std::int64_t key_count, std::int64_t head_dim, const Real* q,
                std::int64_t queries, Real* scores, Prefetcher& prefetcher);

  /// One step of the online softmax: updates `state`, and turns the scores into 2^headroom *
  /// e^(score - row_max). An exponential below the normal range is 0. If all would be, it does
  /// nothing and returns false.
  bool (*softmax_step)(Real* scores, std::int64_t key_count, std::int64_t queries, int headroom,
                       SoftmaxState<Real> state);

  /// P·V: out[f] = rescale * out[f] + the sum over keys of values[key][f] * weights[key]. If
  /// `guarded`, terms of weight 0 are left out, so that a masked NaN or infinity does not spread.
  /// Other results have the same bits.
  void (*accumulate)(Rows<Real> values, std::int64_t key_count, std::int64_t head_dim,
                     const Real* weights, const Real* rescale, std::int64_t queries, bool guarded,
                     Real* out, Prefetcher& prefetcher);

  /// The same two products, on rows that are read where they lie.
  void (*score_listed)(RowAddresses keys, std::int64_t key_count, std::int64_t head_dim,
                       const Real* q, std::int64_t queries, Real* scores, Prefetcher& prefetcher);
  void (*accumulate_listed)(RowAddresses values, std::int64_t key_count, std::int64_t head_dim,
                            const Real* weights, const Real* rescale, std::int64_t queries,
                            Real* out, Prefetcher& prefetcher);

  /// Multiplies each column by its factor. Returns a bit for each column that is not all finite.
  std::uint64_t (*scale_columns)(Real* panel, std::int64_t rows, std::int64_t queries,
                                 const Real* factors);

  void (*scale)(Real* panel, std::int64_t rows, std::int64_t queries, Real factor);

  /// The smallest part of a mask panel that holds all its nonzero entries and starts at a vector.
  PanelPart (*kept_part)(const Real* keep, std::int64_t rows, std::int64_t queries);

  /// Sets to `masked` the scores whose entry in `keep` is 0.
  void (*mask)(Rows<Real> keep, std::int64_t rows, std::int64_t columns, Real masked,
               Rows<Real> scores);

  /// The greatest score minus its row's max, if all are below `limit`; otherwise infinity.
  Real (*max_gap)(const Real* scores, std::int64_t key_count, std::int64_t queries,
                  const Real* row_maxes, Real limit);

  /// The least absolute value in a panel, NaN aside.
  Real (*min_abs)(const Real* panel, std::int64_t rows, std::int64_t queries);

  /// The greatest squared norm of a row, or infinity if any is NaN. It reads no padding.
  Real (*max_squared_norm)(Rows<Real> from, std::int64_t rows, std::int64_t columns);

  // The rest are for the backward pass.

  /// Whether any entry is a NaN or an infinity. It reads no padding.
  bool (*has_non_finite)(Rows<Real> from, std::int64_t rows, std::int64_t columns);

  /// Recomputes P: turns scores into factor * e^(score - row_max), or 0 where that is negligible.
  /// Returns false if all are 0.
  bool (*recompute_p)(Real* scores, std::int64_t key_count, std::int64_t queries,
                      const Real* row_maxes, const Real* factors);

  /// From dP to dS: gradient = weight * (gradient - delta), and 0 where the weight is 0.
  void (*softmax_backward)(const Real* weights, std::int64_t key_count, std::int64_t queries,
                           const Real* deltas, Real* gradient);

  /// The chain rule: to = from * to, and 0 where either is 0, even if the other is not finite.
  void (*chain)(const Real* from, std::int64_t rows, std::int64_t queries, Real* to);

  /// Sums columns (skew 0) or diagonals (skew 1): sums[column - skew * row] += panel[row][column].
  /// It also adds 0 to up to a vector of entries past the end.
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
