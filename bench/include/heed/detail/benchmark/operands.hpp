#pragma once

// The arrays of a benchmark's row. Their element type is a run-time value, so that the code that
// makes them is compiled once.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "heed/detail/benchmark/shape.hpp"
#include "heed/detail/dsl/support/array.hpp"

namespace heed::detail::bench {

using Space = Kokkos::DefaultExecutionSpace;
inline constexpr bool on_gpu = !Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

/// The element type that is timed unless another is asked for.
using DefaultElement = std::conditional_t<on_gpu, float16, float>;

/// The default batch size: a GPU needs more work to fill it.
inline constexpr std::int64_t default_batch = on_gpu ? 16 : 1;

template <class T>
using Strided = Kokkos::View<T****, Kokkos::LayoutStride, Space, Kokkos::MemoryUnmanaged>;

/// Fills an array that has no gaps with normal random numbers, which depend on the seed alone.
void randomise(const Array& array, std::uint64_t seed);

/// An array of rank 4 in the default space, not initialised. Copies share it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Element element, const std::int64_t (&extent)[4], bool token_major = false);

  const Array& array() const { return array_; }

  template <class T>
  Strided<T> view() const {
    return Strided<T>(static_cast<T*>(array_.data), layout());
  }

 private:
  Kokkos::LayoutStride layout() const;

  std::shared_ptr<void> memory_;
  Array array_;
};

/// Normal random Q, K and V, and room for the output.
struct Operands {
  Operands(Element element, const Shape& its_shape);

  Shape shape;
  Buffer q;
  Buffer k;
  Buffer v;
  Buffer out;
};

/// The arrays that unfused stages pass to each other: Q and K after their transforms, and two
/// matrices of queries by keys.
struct Intermediates {
  explicit Intermediates(const Operands& operands);
  static double matrix_bytes(const Operands& operands);

  Buffer q;
  Buffer k;
  Buffer matrices[2];
};

}  // namespace heed::detail::bench
