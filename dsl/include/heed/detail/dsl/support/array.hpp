#pragma once

// A View without its type, for the code that is compiled once and serves every pipeline.

#include <array>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/dsl/support/element.hpp"

namespace heed::detail {

/// Extents and strides, in elements. A View of lower rank has leading axes of extent 1. A batch
/// axis of extent 1 gets a stride of 0, so that any batch index reads the same entries, as the
/// packed Q of a ragged batch needs.
struct Array {
  void* data = nullptr;
  std::int64_t extent[4] = {1, 1, 1, 1};
  std::int64_t stride[4] = {};
  Element element = element_of<float>;
  std::uint8_t element_size = 0;
  std::uint8_t rank = 0;  ///< 0 for an optional argument that is absent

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
    return visit_element(FloatingTypes{}, element, [entry]<class T>(std::type_identity<T>) {
      return static_cast<Real>(*static_cast<const T*>(entry));
    });
  }

  template <class Real>
  HEED_DETAIL_FUNCTION void set_real(std::int64_t a, std::int64_t b, std::int64_t c, std::int64_t d,
                                     Real x) const {
    void* entry = at(a, b, c, d);
    visit_element(FloatingTypes{}, element, [entry, x]<class T>(std::type_identity<T>) {
      *static_cast<T*>(entry) = static_cast<T>(x);
    });
  }

  /// Entry (line, index) of an integer array of rank 2. One of rank 1 ignores `line`.
  HEED_DETAIL_FUNCTION std::int64_t integer(std::int64_t index, std::int64_t line = 0) const {
    const void* entry = at(0, 0, line, index);
    return visit_element(IntegerTypes{}, element, [entry]<class T>(std::type_identity<T>) {
      T number = 0;  // copied, as the View may have another type of this size, such as long long
      __builtin_memcpy(&number, __builtin_assume_aligned(entry, sizeof(T)), sizeof(T));
      return std::int64_t{number};
    });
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

/// Throws Error unless the array has these extents. `why` says where they come from.
void expect_shape(const char* stage, const char* name, const Array& array,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why);

}  // namespace heed::detail
