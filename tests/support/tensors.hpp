#pragma once

// Arrays as Kokkos Views, and back.

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <concepts>
#include <heed/heed.hpp>
#include <memory>
#include <utility>
#include <vector>

#include "support/array.hpp"
#include "support/format.hpp"
#include "support/layout.hpp"
#include "support/transfer.hpp"

namespace heed::test {

#if defined(HEED_TEST_DEVICE_MEMORY)
/// The device's own. The host reaches it only through the functions below.
using Memory = Kokkos::DefaultExecutionSpace::device_type;
#else
/// Both the host and every back end can reach it, so a test may index its Views.
using Memory = Kokkos::Device<Kokkos::DefaultExecutionSpace, Kokkos::SharedHostPinnedSpace>;
#endif

template <class MemorySpace>
inline constexpr bool host_reaches =
    Kokkos::SpaceAccessibility<Kokkos::HostSpace, MemorySpace>::accessible;

template <class T>
inline constexpr Format format_of = std::same_as<T, double>    ? double_format
                                    : std::same_as<T, float>   ? float_format
                                    : std::same_as<T, float16> ? float16_format
                                                               : bfloat16_format;

template <class T>
using Accumulator = std::conditional_t<std::same_as<T, double>, double, float>;

template <class T>
T convert_to(auto x) {
  if constexpr (std::is_arithmetic_v<T>)
    return static_cast<T>(x);
  else
    return static_cast<T>(static_cast<float>(x));
}

template <class T>
double to_double(T x) {
  return static_cast<Accumulator<T>>(x);
}

/// `T` with `Rank` stars.
template <class T, std::size_t Rank>
struct Stars : Stars<T*, Rank - 1> {};

template <class T>
struct Stars<T, 0> {
  using type = T;
};

/// A row-major View, whose memory `fill` writes. All the tables of one type share this code.
template <class T, std::integral... Extent>
auto filled_by(detail::FunctionRef<void(T*, T*)> fill, Extent... extents) {
  Kokkos::View<typename Stars<T, sizeof...(Extent)>::type, Kokkos::LayoutRight, Memory> table(
      Kokkos::view_alloc(Kokkos::WithoutInitializing, "table"), extents...);
  if constexpr (host_reaches<Memory::memory_space>) {
    fill(table.data(), table.data() + table.size());
  } else {
    const auto entries = std::make_unique<T[]>(table.size());
    fill(entries.get(), entries.get() + table.size());
    copy_to_device(table.data(), entries.get(), table.size() * sizeof(T));
  }
  return table;
}

template <class T, class Entry, std::size_t... Axis>
auto tabulate_axes(const Entry& entry, const Index (&ends)[sizeof...(Axis)],
                   std::index_sequence<Axis...>) {
  const auto fill = [&](T* entries, T* end) {
    constexpr std::size_t rank = sizeof...(Axis);
    Index index[rank] = {};
    for (; entries != end; ++entries) {
      *entries = convert_to<T>(entry(index[Axis]...));
      for (std::size_t axis = rank; axis-- > 0 && ++index[axis] == ends[axis];) index[axis] = 0;
    }
  };
  return filled_by<T>(fill, ends[Axis]...);
}

/// A row-major View of `entry(index...)`.
template <class T, class Entry, std::integral... Extent>
auto tabulate(const Entry& entry, Extent... extents) {
  const Index ends[] = {static_cast<Index>(extents)...};
  return tabulate_axes<T>(entry, ends, std::index_sequence_for<Extent...>{});
}

/// A View of rank 0.
template <class T, class Entry>
auto tabulate(const Entry& entry) {
  return filled_by<T>([&](T* only, T*) { *only = convert_to<T>(entry()); });
}

template <class T>
auto vector_of(std::initializer_list<T> values) {
  return tabulate<T>([&](Index n) { return values.begin()[n]; }, values.size());
}

/// A copy of `array` as a row-major View of rank 4.
template <class T>
auto tensor_of(const Array& array) {
  const auto [batch, heads, rows, columns] = array.extents();
  return tabulate<T>(array, batch, heads, rows, columns);
}

/// A copy of any View's elements.
template <class View>
Array array_of(const View& view) {
  Extents extents{1, 1, 1, 1};
  Extents strides{};
  for (std::size_t axis = 0; axis < View::rank(); ++axis) {
    extents[axis] = view.extent(axis);
    strides[axis] = view.stride(axis);
  }
  Array array(extents);
  using T = typename View::non_const_value_type;
  const auto read = [&](const T* data) {
    for_each_element(array, strides, [&](double& x, Index at) { x = to_double(data[at]); });
  };
  if constexpr (host_reaches<typename View::memory_space>) {
    read(view.data());
  } else if (view.size() > 0) {
    std::size_t span = 1;
    for (int axis = 0; axis < 4; ++axis) span += (extents[axis] - 1) * strides[axis];
    const auto entries = std::make_unique<T[]>(span);
    copy_to_host(entries.get(), view.data(), span * sizeof(T));
    read(entries.get());
  }
  return array;
}

/// Holds a copy of an Array in any Layout. All layouts share one View type, and so one kernel.
template <class T, std::size_t Rank = 4>
class Strided {
 public:
  using View = Kokkos::View<typename Stars<T, Rank>::type, Kokkos::LayoutStride, Memory>;
  using ConstView = typename View::const_type;

  /// The memory between the elements holds `filler`.
  explicit Strided(const Array& array, const Layout& layout = {}, double filler = not_a_number)
      : filler_(convert_to<T>(filler)) {
    const Extents strides = layout.strides(array.extents());
    std::vector<double> entries(layout.span(array.extents()), filler);
    double* const first = entries.data();
    for_each_element(array, strides, [&](double x, Index at) { first[layout.lead + at] = x; });
    storage_ = tabulate<T>([&](Index at) { return first[at]; }, entries.size());
    Kokkos::LayoutStride mapping;
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      mapping.dimension[axis] = array.extents()[axis];
      mapping.stride[axis] = strides[axis];
    }
    view_ = View(storage_.data() + layout.lead, mapping);
  }

  View view() const { return view_; }
  ConstView const_view() const { return view_; }
  Array read() const { return array_of(view_); }

  /// Whether all the memory between the elements still holds the filler, which must not be NaN.
  bool gaps_intact() const {
    const double filler = to_double(filler_);
    const Array storage = array_of(storage_);
    const Array elements = read();
    return std::cmp_equal(std::ranges::count(storage.values(), filler) -
                              std::ranges::count(elements.values(), filler),
                          storage_.size() - view_.size());
  }

 private:
  T filler_;
  Kokkos::View<T*, Kokkos::LayoutRight, Memory> storage_;
  View view_;
};

}  // namespace heed::test
