#pragma once

// The rows of K or V, wherever a cache keeps them.

#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

/// The page table and the scales of a cache, either of which may be absent. A block is an index on
/// the first axis of its entries: a page if it is paged, and otherwise a sequence.
struct Storage {
  Array pages;       ///< (sequence, n): the block that holds the sequence's n-th run of rows
  Array scales;      ///< (0, block, head, slot): the factor on a quantised row
  double scale = 1;  ///< the factor on every row, if `scales` is absent

  bool is_transformed = false;  ///< whether the rows have been through their operand stages already

  HEED_DETAIL_FUNCTION bool is_plain() const {
    return !pages.is_present() && !scales.is_present() && scale == 1;
  }

  /// Whether each row has a scale of its own, which `append` writes. Any other is fixed.
  HEED_DETAIL_FUNCTION bool has_row_scales() const { return scales.rank == 3; }

  /// Takes a scale for each head, or one for all, from an array of rank 1 or 0.
  void fix_scales(const Array& given) {
    scales = {.data = given.data,
              .extent = {1, 1, given.extent[3], 1},
              .stride = {0, 0, given.extent[3] == 1 ? 0 : given.stride[3], 0},
              .element = given.element,
              .element_size = given.element_size,
              .rank = 1};
  }
};

/// Where a row lies.
struct RowSlot {
  std::int64_t block;
  std::int64_t row;
};

/// An operand, indexed (batch, head, position, feature) however it is stored.
struct OperandRows {
  HEED_DETAIL_FUNCTION std::int64_t sequences() const {
    return storage.pages.is_present() ? storage.pages.extent[2] : entries.extent[0];
  }

  /// A sequence's capacity.
  HEED_DETAIL_FUNCTION std::int64_t rows() const {
    return entries.extent[2] * (storage.pages.is_present() ? storage.pages.extent[3] : 1);
  }

  /// Whether all sequences have the very same rows.
  bool is_shared() const {
    if (storage.pages.is_present()) return storage.pages.stride[2] == 0;
    return entries.stride[0] == 0 && storage.scales.stride[1] == 0;
  }

  /// Whether the entries are of one of the QuantizedTypes.
  HEED_DETAIL_FUNCTION bool is_quantized() const { return entries.element_size == 1; }

  /// The block that holds a sequence's n-th page. The page table may not have been checked yet, so
  /// its entry is clamped.
  HEED_DETAIL_FUNCTION std::int64_t block(std::int64_t batch, std::int64_t n) const {
    if (!storage.pages.is_present()) return batch;
    return clamped<std::int64_t>(storage.pages.integer(n, batch), 0, entries.extent[0] - 1);
  }

  HEED_DETAIL_FUNCTION RowSlot slot(std::int64_t batch, std::int64_t row) const {
    if (!storage.pages.is_present()) return {batch, row};
    const auto page =
        static_cast<std::uint32_t>(row) / static_cast<std::uint32_t>(entries.extent[2]);
    return {block(batch, page), row - page * entries.extent[2]};
  }

  template <class Real>
  HEED_DETAIL_FUNCTION Real scale(RowSlot at, std::int64_t head) const {
    return storage.scales.is_present() ? storage.scales.real<Real>(0, at.block, head, at.row)
                                       : static_cast<Real>(storage.scale);
  }

  template <class Real>
  HEED_DETAIL_FUNCTION Real real(RowSlot at, std::int64_t head, std::int64_t feature) const {
    if (!is_quantized()) return entries.real<Real>(at.block, head, at.row, feature);
    const void* const entry = entries.at(at.block, head, at.row, feature);
    return scale<Real>(at, head) *
           visit_element(QuantizedTypes{}, entries.element,
                         [entry]<class T>(std::type_identity<T>) {
                           return static_cast<Real>(*static_cast<const T*>(entry));
                         });
  }

  const Array& entries;
  const Storage& storage;
};

}  // namespace heed::detail
