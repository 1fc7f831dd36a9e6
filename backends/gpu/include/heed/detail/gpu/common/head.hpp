#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// One head of one sequence of an operand, as a matrix. With a `RowAxis` of 1 it is one query
/// instead, and its rows are heads.
template <class T, int RowAxis = 2>
class Head {
 public:
  HEED_DETAIL_KERNEL Head(const Array& array, std::int64_t batch, std::int64_t head)
      : array_(array),
        data_(static_cast<T*>(array.data) + batch * array.stride[0] +
              head * array.stride[3 - RowAxis]) {}

  /// The same rows, from one column on.
  HEED_DETAIL_KERNEL Head from_column(int column) const {
    Head rest = *this;
    rest.data_ = at(0, column);
    rest.first_column_ = column;
    return rest;
  }

  HEED_DETAIL_KERNEL T* at(std::int64_t row, std::int64_t column) const {
    return data_ + row * array_.stride[RowAxis] + column * array_.stride[3];
  }

  /// `at`, for an operand whose columns are contiguous.
  HEED_DETAIL_KERNEL T* packed_at(std::int64_t row, int column) const {
    return data_ + row * array_.stride[RowAxis] + column;
  }

  HEED_DETAIL_KERNEL int columns() const {
    return static_cast<int>(array_.extent[3]) - first_column_;
  }

  /// Whether every row is a whole number of aligned packs of `count`, a power of two.
  HEED_DETAIL_KERNEL bool is_in_packs_of(int count) const {
    const auto first =
        static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data_) / sizeof(T));
    return array_.stride[3] == 1 &&
           ((first | array_.stride[RowAxis] | array_.extent[3]) & (count - 1)) == 0;
  }

  HEED_DETAIL_KERNEL std::int64_t row_stride() const { return array_.stride[RowAxis]; }
  HEED_DETAIL_KERNEL std::int64_t column_stride() const { return array_.stride[3]; }

 private:
  const Array& array_;
  T* data_;
  int first_column_ = 0;
};

HEED_DETAIL_KERNEL std::uint32_t kv_head_of(const Region& pairs) {
  return static_cast<std::uint32_t>(pairs.heads.begin) /
         static_cast<std::uint32_t>(pairs.heads_per_kv_head);
}

}  // namespace heed::detail::gpu
