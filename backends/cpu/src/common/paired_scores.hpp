#pragma once

#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/simd/dot_product.hpp"

namespace heed::detail::cpu {

/// TileOps::score by a DotProduct, for S = Q·Kᵀ and dP = dO·Vᵀ. Both operands must hold bfloat16
/// numbers, so nothing is rounded but the sums.
///
/// A pair's score is computed in float if either of its rows has an entry so small that a product
/// could be flushed, or so large that a sum could overflow before it is scaled. No other row has a
/// say in that, so a masked key changes no bit.
template <class Real>
class PairedScores {
 public:
  /// It is not in use if `dot` is null.
  PairedScores(const Context<Real>& context, Scratch<Real>& scratch, const DotProduct<Real>* dot,
               std::int64_t blocks, std::int64_t head_dim, Prefetcher& prefetcher)
      : ops_(context.ops),
        dot_(dot),
        prefetcher_(prefetcher),
        head_dim_(head_dim),
        terms_(dot != nullptr ? divide_up(head_dim, 2) : 0),
        panels_(scratch.template take<Pair>(blocks * terms_, ops_.pitch)),
        keys_(scratch.template take_spread<Pair>(dot != nullptr ? context.plan.tile_keys : 0,
                                                 terms_)),
        in_float_(scratch.take(dot != nullptr ? context.plan.tile_keys : 0, ops_.pitch)),
        blocks_(static_cast<Block*>(
            scratch.take_bytes(dot != nullptr ? blocks * std::int64_t{sizeof(Block)} : 0))) {}

  explicit operator bool() const { return dot_ != nullptr; }

  /// Packs a block's panel, and then multiplies it by `factor`, as its scores will be. The panel
  /// must last.
  void set_panel(std::int64_t block, Real* panel, std::int64_t queries, Real factor) {
    const Rows<Real> rows{panel, ops_.pitch};
    std::uint64_t unfit = 0;
    if (!ops_.pairing.rows({rows, head_dim_, queries, of_queries, panels_.from(block * terms_)},
                           0)) {
      for (std::int64_t lane = 0; lane < queries; ++lane)
        unfit |= std::uint64_t{!is_within(of_queries, panel + lane, ops_.pitch)} << lane;
    }
    blocks_[block] = {panel, factor, unfit};
    if (factor != 1) ops_.scale(panel, head_dim_, queries, factor);
  }

  /// Packs a tile, whose rows must last.
  void set_keys(Rows<Real> rows, std::int64_t count) {
    rows_ = rows;
    all_keys_fit_ = ops_.pairing.columns({rows, count, head_dim_, of_keys, keys_});
  }

  /// `keys` counts from the tile's first row, and `lanes` from the block's first column.
  void multiply(Range keys, std::int64_t block, Range lanes, Real* scores) const {
    const auto [panel, factor, unfit] = blocks_[block];
    const Rows<Real> result{scores, ops_.pitch};
    dot_->multiply({keys_[keys.begin],
                    keys_.pitch,
                    1,
                    {panels_[block * terms_] + lanes.begin, ops_.pitch},
                    terms_,
                    result,
                    keys.size(),
                    lanes.size(),
                    factor},
                   prefetcher_);
    if (all_keys_fit_ && unfit == 0) return;

    ops_.score(rows_.from(keys.begin), keys.size(), head_dim_, panel + lanes.begin, lanes.size(),
               in_float_.data, prefetcher_);
    for (std::int64_t key = 0; key < keys.size(); ++key) {
      const bool key_fits = all_keys_fit_ || is_within(of_keys, rows_[keys.begin + key], 1);
      for (std::int64_t n = 0; n < lanes.size(); ++n) {
        if (!key_fits || (unfit >> (lanes.begin + n) & 1) != 0) result[key][n] = in_float_[key][n];
      }
    }
  }

 private:
  // Every product is then a multiple of 2^-126, and below 2^112. The range of the panel is the
  // wider one because dO is often tiny.
  static constexpr Magnitudes of_queries{0x1p-72F, 0x1p72F};
  static constexpr Magnitudes of_keys{0x1p-40F, 0x1p40F};

  struct Block {
    const Real* panel;
    Real factor;
    std::uint64_t unfit;  ///< a bit for each lane that is computed in float
  };

  bool is_within(Magnitudes allowed, const Real* features, std::int64_t stride) const {
    for (std::int64_t f = 0; f < head_dim_; ++f) {
      if (!allowed.contains(features[f * stride])) return false;
    }
    return true;
  }

  const TileOps<Real>& ops_;
  const DotProduct<Real>* dot_;
  Prefetcher& prefetcher_;
  std::int64_t head_dim_;
  std::int64_t terms_;
  Rows<Pair> panels_;
  Rows<Pair> keys_;
  Rows<Real> in_float_;
  Block* blocks_;
  Rows<Real> rows_{};
  bool all_keys_fit_ = true;
};

}  // namespace heed::detail::cpu
