#pragma once

// The rows of K or V, wherever a cache keeps them.

#include <cstdint>

#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/support/scalar.hpp"

namespace heed::detail {

/// The page table and the scales of a cache, either of which may be absent. A block is an index on
/// the first axis of its entries: a page if it is paged, and otherwise a sequence.
struct Storage {
  Array pages;   ///< (sequence, n): the block that holds the sequence's n-th run of rows
  Array scales;  ///< (0, block, head, slot): the factor on a row of integers

  bool is_transformed = false;  ///< whether the rows have been through their operand stages already

  HEED_DETAIL_FUNCTION bool is_plain() const { return !pages.is_present() && !scales.is_present(); }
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
    return storage.scales.is_present() ? storage.scales.real<Real>(0, at.block, head, at.row) : 1;
  }

  template <class Real>
  HEED_DETAIL_FUNCTION Real real(RowSlot at, std::int64_t head, std::int64_t feature) const {
    if (!storage.scales.is_present()) return entries.real<Real>(at.block, head, at.row, feature);
    const auto* const entry =
        static_cast<const std::int8_t*>(entries.at(at.block, head, at.row, feature));
    return scale<Real>(at, head) * static_cast<Real>(*entry);
  }

  const Array& entries;
  const Storage& storage;
};

}  // namespace heed::detail
