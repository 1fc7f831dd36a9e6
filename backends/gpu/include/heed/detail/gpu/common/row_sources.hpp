#pragma once

// The places from which tile_copy.hpp takes rows. Each has
//
//   may_convert               whether its entries may have another type than the tile's
//   columns()                 how many entries a row has
//   is_in_chunks_of(Entry{})  whether every row is a whole number of aligned chunks of that type
//   is_column_major()         whether rows are closer together than columns
//   cursor(row)               where a row lies: its `data`, and whatever `advance` needs
//   advance(cursor, row, by)  moves a cursor down, to the given row
//   entry<Real>(arch, row, column)

#include <concepts>
#include <cstdint>

#include "heed/detail/core/storage.hpp"
#include "heed/detail/gpu/common/columns.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"

namespace heed::detail::gpu {

/// One head of an operand that has the tile's type.
template <class T, int RowAxis = 2>
struct PlainRows {
  static constexpr bool may_convert = false;

  struct Cursor {
    const T* data;
  };

  HEED_DETAIL_KERNEL int columns() const { return head.columns(); }
  HEED_DETAIL_KERNEL bool is_in_chunks_of(T) const {
    return head.is_in_packs_of(chunk_bytes / int{sizeof(T)});
  }
  HEED_DETAIL_KERNEL bool is_column_major() const {
    return head.row_stride() < head.column_stride();
  }
  HEED_DETAIL_KERNEL Cursor cursor(int row) const {
    return {head.packed_at(static_cast<std::uint32_t>(row), 0)};
  }
  HEED_DETAIL_KERNEL void advance(Cursor& cursor, int, int by) const {
    cursor.data += by * head.row_stride();
  }
  template <class Real, class Arch>
  HEED_DETAIL_KERNEL Real entry(Arch& arch, int row, int column) const {
    return static_cast<Real>(arch.read(head.at(row, column)));
  }

  Head<const T, RowAxis> head;
};

/// Rows that come in evenly spaced runs, of any type. `Runs` gives a row's place, and how many rows
/// a run has.
template <class Runs>
struct RunRows : Runs {
  struct Cursor {
    const char* data;
    RowSlot slot;
  };

  HEED_DETAIL_KERNEL const Array& entries() const { return this->stored.entries; }
  HEED_DETAIL_KERNEL int columns() const { return static_cast<int>(entries().extent[3]); }

  template <class Entry>
  HEED_DETAIL_KERNEL bool is_in_chunks_of(Entry) const {
    const Array& array = entries();
    const std::int64_t counts =
        array.stride[0] | array.stride[1] | array.stride[2] | array.extent[3];
    return array.element == element_of<Entry> && array.stride[3] == 1 &&
           (counts & (chunk_bytes / int{sizeof(Entry)} - 1)) == 0 &&
           reinterpret_cast<std::uintptr_t>(array.data) % chunk_bytes == 0;
  }
  HEED_DETAIL_KERNEL static bool is_column_major() { return false; }

  HEED_DETAIL_KERNEL Cursor cursor(int row) const {
    const RowSlot slot = this->slot(row);
    return {reinterpret_cast<const char*>(this->first_entry(slot)), slot};
  }

  /// Looks a row up only if it is in another run.
  HEED_DETAIL_KERNEL void advance(Cursor& moved, int row, int by) const {
    moved.slot.row += by;
    moved.data += by * entries().stride[2] * entries().element_size;
    if (moved.slot.row >= this->run()) moved = cursor(row);
  }
};

struct CacheRuns {
  static constexpr bool may_convert = true;

  HEED_DETAIL_KERNEL int run() const { return static_cast<int>(stored.entries.extent[2]); }
  HEED_DETAIL_KERNEL RowSlot slot(int row) const { return stored.slot(batch, row); }
  HEED_DETAIL_KERNEL const void* first_entry(RowSlot in) const {
    return stored.entries.at(in.block, head, in.row, 0);
  }
  template <class Real, class Arch>
  HEED_DETAIL_KERNEL Real entry(Arch&, int row, int column) const {
    return stored.real<Real>(slot(row), head, column);
  }

  OperandRows stored;
  int batch;
  int head;
};

/// One head of a paged, quantised or mixed-type cache. A run is a page.
using CacheRows = RunRows<CacheRuns>;

template <class T>
struct StackedRuns {
  static constexpr bool may_convert = false;

  HEED_DETAIL_KERNEL int run() const { return queries; }
  HEED_DETAIL_KERNEL RowSlot slot(int row) const { return {row / queries, row % queries}; }
  HEED_DETAIL_KERNEL const T* first_entry(RowSlot in) const {
    const auto run = static_cast<int>(in.block);
    return static_cast<const T*>(stored.entries.at(
        first_batch + run / heads, first_head + run % heads, first_query + in.row, 0));
  }
  template <class Real, class Arch>
  HEED_DETAIL_KERNEL Real entry(Arch& arch, int row, int column) const {
    return static_cast<Real>(arch.read(first_entry(slot(row)) + column * stored.entries.stride[3]));
  }

  OperandRows stored;
  int first_batch;
  int first_head;
  int heads;
  int first_query;
  int queries;
};

/// The queries of several heads of several items, stacked one head after another. A run is a head.
template <class T>
using StackedRows = RunRows<StackedRuns<T>>;

/// The rows of another source that some slots stand for.
template <class Source>
struct GatheredRows : Source {
  using typename Source::Cursor;

  HEED_DETAIL_KERNEL Cursor cursor(int slot) const { return Source::cursor(of_slots[slot]); }
  HEED_DETAIL_KERNEL void advance(Cursor& moved, int slot, int) const { moved = cursor(slot); }

  template <class Real, class Arch>
  HEED_DETAIL_KERNEL Real entry(Arch& arch, int slot, int column) const {
    return Source::template entry<Real>(arch, of_slots[slot], column);
  }

  Columns of_slots;
};

/// The source from which a kernel takes the tiles that go by.
template <class Mma, class Source>
using StreamedRows = std::conditional_t<is_gathering<Mma>, GatheredRows<Source>, Source>;

template <class Mma, class Source>
HEED_DETAIL_KERNEL StreamedRows<Mma, Source> streamed(const Source& source,
                                                      [[maybe_unused]] const Columns& columns) {
  if constexpr (is_gathering<Mma>) {
    return {source, columns};
  } else {
    return source;
  }
}

/// A tile of a table's last two axes. Indices are clamped, as in any look-up.
template <class T>
struct TableRows {
  static constexpr bool may_convert = false;

  struct Cursor {
    const T* data;
  };

  HEED_DETAIL_KERNEL int columns() const { return keys; }
  HEED_DETAIL_KERNEL bool is_in_chunks_of(T) const {
    const auto first =
        static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) / sizeof(T));
    return stride[1] == 1 && first_column >= 0 && keys <= extent[1] - first_column &&
           (((first + first_column) | stride[0] | keys) & (chunk_bytes / int{sizeof(T)} - 1)) == 0;
  }
  HEED_DETAIL_KERNEL bool is_column_major() const { return stride[0] < stride[1]; }
  HEED_DETAIL_KERNEL Cursor cursor(int row) const { return {at(row, 0)}; }
  HEED_DETAIL_KERNEL void advance(Cursor& cursor, int row, int) const { cursor.data = at(row, 0); }
  template <class Real, class Arch>
  HEED_DETAIL_KERNEL Real entry(Arch& arch, int row, int column) const {
    return static_cast<Real>(arch.read(at(row, column)));
  }

  HEED_DETAIL_KERNEL const T* at(int row, int column) const {
    return data + clamped<std::int64_t>(row, 0, extent[0] - 1) * stride[0] +
           clamped<std::int64_t>(first_column + column, 0, extent[1] - 1) * stride[1];
  }

  const T* data;
  const std::int64_t* extent;  ///< of the two axes, as is `stride`
  const std::int64_t* stride;
  int first_column;
  int keys;
};

}  // namespace heed::detail::gpu
