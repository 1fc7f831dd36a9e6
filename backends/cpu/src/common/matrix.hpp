#pragma once

// Two-dimensional views: Matrix for an operand as it is stored, and Rows for numbers in scratch.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/support/array.hpp"

namespace heed::detail::cpu {

/// The locality hint of __builtin_prefetch that fetches into L2, and leaves L1 to the current tile.
inline constexpr int prefetch_to_l2 = 2;

/// Part of one head of an operand. Strides are in elements.
struct Matrix {
  void* data;
  Element element;
  std::int64_t element_size;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;

  Matrix row(std::int64_t index) const {
    Matrix one = *this;
    one.data = static_cast<char*>(data) + index * row_stride * element_size;
    one.rows = 1;
    return one;
  }
};

inline Matrix matrix_of(const Array& array, std::int64_t batch, std::int64_t head, Range rows,
                        Range columns) {
  // An array with no entries may have no address to add to.
  void* data = array.data != nullptr ? array.at(batch, head, rows.begin, columns.begin) : nullptr;
  return {data,           array.element,   array.element_size, rows.size(),
          columns.size(), array.stride[2], array.stride[3]};
}

/// Rows of a buffer in scratch.
template <class Real>
struct Rows {
  Real* data;
  std::int64_t pitch;

  Real* operator[](std::int64_t row) const { return data + row * pitch; }
  Rows from(std::int64_t row) const { return {(*this)[row], pitch}; }
};

/// Rows that may lie anywhere.
using RowAddresses = const void* const*;

/// Multiplies rows by `factor`. The loop is scalar, as the factor is 1 except in the last retry.
template <class Real>
void scale_rows(Rows<Real> rows, std::int64_t count, std::int64_t columns, Real factor) {
  for (std::int64_t row = 0; factor != 1 && row < count; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) rows[row][column] *= factor;
  }
}

/// Whether the matrix can be used as Rows in place, with no conversion or packing.
template <class Real>
bool is_plain(const Matrix& matrix) {
  return matrix.element == element_of<Real> && matrix.column_stride == 1;
}

/// Whether the matrix is plain, and both of its extents are multiples of the vector length.
template <class Real>
bool is_whole_vectors(const Matrix& matrix, std::int64_t lanes) {
  return is_plain<Real>(matrix) && matrix.rows % lanes == 0 && matrix.columns % lanes == 0;
}

template <class Real>
Rows<Real> rows_of(const Matrix& plain) {
  return {static_cast<Real*>(plain.data), plain.row_stride};
}

}  // namespace heed::detail::cpu
