#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// Whether an operand has no stages, or its rows have been through them already.
template <class Real>
bool is_read_as_stored(const Problem& problem, const FormulaFunctions<Real>& functions, Side side) {
  const auto index = static_cast<std::size_t>(side);
  return functions.transforms[index].transforms == nullptr || problem.storage[index].is_transformed;
}

/// Gives one thread the rows of Q, K and V: converted, dequantised and transformed.
template <class Real>
class Operands {
 public:
  Operands(const Context<Real>& context, Scratch<Real>& scratch) : context_(context) {
    for (std::size_t side = 0; side < prepared_.size(); ++side) {
      if (is_read_as_stored(context.problem, context.functions, static_cast<Side>(side))) continue;
      const RowFunction<Real>& function = context.functions.transforms[side];
      prepared_[side] = scratch.take_bytes(static_cast<std::int64_t>(function.bytes));
      if (prepared_[side] != nullptr) function.prepare(function.transforms, prepared_[side]);
    }
  }

  bool has_transforms(Side side) const {
    return prepared_[static_cast<std::size_t>(side)] != nullptr;
  }

  /// What multiplies an operand's rows with others of bfloat16, or null. Rounding the result of a
  /// transform would change the scores, and so the weights, by far more than an ulp of bfloat16.
  const DotProduct<Real>* dot_for_rows_of(Side side) const {
    if (!is_read_as_stored(context_.problem, context_.functions, side)) return nullptr;
    return dot_product_for(context_, context_.problem.operand(side));
  }

  /// The same for Q·Kᵀ.
  const DotProduct<Real>* dot_for_scores() const {
    return dot_for_rows_of(Side::queries) != nullptr ? dot_for_rows_of(Side::keys) : nullptr;
  }

  /// Where a region's rows are stored, before any transform. For a paged cache, it has no rows.
  Matrix matrix(Side side, const Region& region) const {
    const OperandRows operand = context_.problem.stored(side);
    return side == Side::queries
               ? query_rows(operand.entries, region, {0, operand.entries.extent[3]})
               : key_rows(operand, region);
  }

  void load(Side side, const Region& region, Rows<Real> to) const {
    if (side == Side::queries) {
      context_.ops.load(matrix(side, region), to);
    } else {
      load_stored(context_.problem.stored(side), region, to);
    }
    if (!has_transforms(side)) return;
    const auto index = static_cast<std::size_t>(side);
    const std::int64_t head = side == Side::queries ? region.heads.begin : kv_head(region);
    const auto head_dim = static_cast<int>(context_.problem.operand(side).extent[3]);
    context_.functions.transforms[index].apply(
        prepared_[index], {tokens_of(region, side), head, head_dim, to.data, to.pitch},
        context_.ops.isa);
  }

  /// Returns the rows in place if they are contiguous and need no change, and otherwise loads them
  /// into `buffer`. Strided rows are copied because they might all map to a few cache sets.
  Rows<Real> read(Side side, const Region& region, Rows<Real> buffer) const {
    const Matrix stored = matrix(side, region);
    if (!has_transforms(side) && is_plain<Real>(stored) && stored.row_stride == stored.columns &&
        stored.rows > 0)
      return rows_of<Real>(stored);
    load(side, region, buffer);
    return buffer;
  }

 private:
  static std::int64_t kv_head(const Region& region) {
    return region.heads.begin / region.heads_per_kv_head;
  }

  void load_stored(const OperandRows& operand, const Region& region, Rows<Real> to) const {
    const std::int64_t head = kv_head(region);
    for_each_run(operand, region, [&](std::int64_t first, RowSlot slot, const Matrix& run) {
      context_.ops.load(run, to.from(first));
      for (std::int64_t n = 0; operand.is_quantized() && n < run.rows; ++n) {
        scale_row_(to[first + n], run.columns,
                   operand.scale<Real>({slot.block, slot.row + n}, head));
      }
    });
  }

  const Context<Real>& context_;
  std::array<void*, 3> prepared_{};
  decltype(RowOps<Real>::scale_row) scale_row_ = row_ops<Real>().scale_row;
};

}  // namespace heed::detail::cpu
