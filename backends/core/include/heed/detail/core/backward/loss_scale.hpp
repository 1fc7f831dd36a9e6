#pragma once

// Matrix cores take the output's gradient in the operands' type, and float16 has too little range
// for one that comes in float. Gradients are linear in it, so it is scaled by a power of two
// first, and they are scaled back at the end.

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// The power of two, which is worked out on the device from dO's largest entry. By default it is 1.
struct LossScale {
  KOKKOS_FUNCTION double value() const {
    if (largest == nullptr || *largest == 0) return 1;
    // The largest entry comes to lie near 2^8, which leaves room for sums above it.
    constexpr int target_power = 8;
    int power = 0;
    std::frexp(*largest, &power);
    return std::ldexp(1., undoes ? power - target_power : target_power - power);
  }

  LossScale inverse() const { return {largest, !undoes}; }

  const float* largest = nullptr;  ///< dO's greatest finite absolute value
  bool undoes = false;
};

/// The kernel that finds LossScale::largest, with a thread for each row.
struct FindLargest {
  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t row = index % array.extent[2];
    const std::int64_t head = index / array.extent[2] % array.extent[1];
    const std::int64_t batch = index / array.extent[2] / array.extent[1];
    const std::int64_t sequence = problem.sequence_with(batch, row);
    if (!problem.sequence(sequence).queries.contains(row))
      return;  // a row not in use may hold anything
    float found = 0;
    for (std::int64_t f = 0; f < array.extent[3]; ++f) {
      const float size = abs(array.real<float>(batch, head, row, f));
      if (size < highest<float>) found = max(found, size);
    }
    Kokkos::atomic_max(largest, found);
  }

  Problem problem;
  Array array;
  float* largest;
};

/// `largest` points to a zeroed number in device memory.
template <class Space>
LossScale loss_scale_for(const Space& space, const Problem& problem, const Array& d_out,
                         float* largest) {
  static const std::string label = "heed::gradient";
  for_each_index(label, space, d_out.extent[0] * d_out.extent[1] * d_out.extent[2],
                 FindLargest{problem, d_out, largest});
  return {largest};
}

}  // namespace heed::detail
