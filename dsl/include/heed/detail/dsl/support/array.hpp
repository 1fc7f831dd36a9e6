#pragma once

// A View without its type, for the code that is compiled once and serves every pipeline.

#include <concepts>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/dsl/float16.hpp"

namespace heed::detail {

enum class Element : std::uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64
};

template <class T>
consteval Element element_of() {
  if constexpr (std::integral<T>) {
    constexpr bool is_signed = std::is_signed_v<T>;
    if (sizeof(T) == 1) return is_signed ? element_of<std::int8_t> : Element::uint8;
    if (sizeof(T) == 2) return is_signed ? Element::int16 : Element::uint16;
    if (sizeof(T) == 4) return is_signed ? Element::int32 : Element::uint32;
    return element_of<std::int64_t>;
  } else if constexpr (NarrowFloat<T>) {
    return std::same_as<T, float16> ? element_of<float16> : element_of<bfloat16>;
  } else {
    return std::same_as<T, float> ? element_of<float> : element_of<double>;
  }
}

/// Extents and strides, in elements. A View of lower rank has leading axes of extent 1. A lone
/// batch item has a stride of 0, and so serves for every item of a ragged batch.
struct Array {
  void* data = nullptr;
  std::int64_t extent[4] = {1, 1, 1, 1};
  std::int64_t stride[4] = {};
  Element element = element_of<float>;
  std::uint8_t element_size = 0;
  std::uint8_t rank = 0;  ///< 0 for an argument that was not given

  HEED_DETAIL_FUNCTION bool is_present() const { return rank != 0; }
  std::int64_t size() const { return extent[0] * extent[1] * extent[2] * extent[3]; }

  HEED_DETAIL_FUNCTION void* at(std::int64_t a, std::int64_t b, std::int64_t c,
                                std::int64_t d) const {
    return static_cast<char*>(data) +
           element_size * (a * stride[0] + b * stride[1] + c * stride[2] + d * stride[3]);
  }

  /// An entry of a floating-point array.
  template <class Real = double>
  HEED_DETAIL_FUNCTION Real real(std::int64_t a, std::int64_t b, std::int64_t c,
                                 std::int64_t d) const {
    const void* entry = at(a, b, c, d);
    switch (element) {
      case element_of<float16>:
        return static_cast<Real>(*static_cast<const float16*>(entry));
      case element_of<bfloat16>:
        return static_cast<Real>(*static_cast<const bfloat16*>(entry));
      case element_of<float>:
        return *static_cast<const float*>(entry);
      default:
        return static_cast<Real>(*static_cast<const double*>(entry));
    }
  }

  template <class Real>
  HEED_DETAIL_FUNCTION void set_real(std::int64_t a, std::int64_t b, std::int64_t c, std::int64_t d,
                                     Real x) const {
    void* entry = at(a, b, c, d);
    switch (element) {
      case element_of<float16>:
        *static_cast<float16*>(entry) = float16(x);
        break;
      case element_of<bfloat16>:
        *static_cast<bfloat16*>(entry) = bfloat16(x);
        break;
      case element_of<float>:
        *static_cast<float*>(entry) = static_cast<float>(x);
        break;
      default:
        *static_cast<double*>(entry) = x;
    }
  }

  /// An entry of an integer array of rank 2, or of rank 1, which has the same in every line.
  HEED_DETAIL_FUNCTION std::int64_t integer(std::int64_t index, std::int64_t line = 0) const {
    const void* entry = at(0, 0, line, index);
    switch (element) {
      case element_of<std::int8_t>:
        return *static_cast<const std::int8_t*>(entry);
      case Element::uint8:
        return *static_cast<const std::uint8_t*>(entry);
      case Element::int16:
        return *static_cast<const std::int16_t*>(entry);
      case Element::uint16:
        return *static_cast<const std::uint16_t*>(entry);
      case Element::int32:
        return *static_cast<const std::int32_t*>(entry);
      case Element::uint32:
        return *static_cast<const std::uint32_t*>(entry);
      default: {
        std::int64_t wide = 0;  // copied, as it may be a long or a long long
        __builtin_memcpy(&wide, __builtin_assume_aligned(entry, sizeof wide), sizeof wide);
        return wide;
      }
    }
  }
};

/// A row-major array of rank 4.
template <class T>
Array packed_array(T* data, const std::int64_t (&extent)[4]) {
  return {
      data,
      {extent[0], extent[1], extent[2], extent[3]},
      {extent[0] == 1 ? 0 : extent[1] * extent[2] * extent[3], extent[2] * extent[3], extent[3], 1},
      element_of<T>,
      sizeof(T),
      4};
}

/// The extents as the user would write them, such as "(2, 8, 128)".
std::string shape_text(const Array& array);

/// Whether two arrays have each entry in the same place.
bool is_same_array(const Array& a, const Array& b);

/// Whether two arrays may share a byte. Exact, unless their strides interleave too intricately to
/// decide quickly.
bool may_overlap(const Array& a, const Array& b);

/// Whether two indices of an array may name the same entry.
bool may_overlap_itself(const Array& array);

}  // namespace heed::detail
