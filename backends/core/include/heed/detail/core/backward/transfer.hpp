#pragma once

// The kernel that clears, copies, adds and sums up gradients.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <cstring>
#include <string>

#include "heed/detail/core/backward/loss_scale.hpp"
#include "heed/detail/core/backward/table_sums.hpp"
#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// Writes or adds `from` to `to`, with a thread for each `run` entries of a row. Along an axis
/// where only `to` has extent 1, it sums. An absent `from` counts as zeros, and an array of int64
/// holds ExactSums.
template <class Real>
struct Transfer {
  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t runs = divide_up(to.extent[3], run);
    const std::int64_t row = index / runs;
    const std::int64_t a = row / to.extent[2] / to.extent[1];
    const std::int64_t b = row / to.extent[2] % to.extent[1];
    const std::int64_t c = row % to.extent[2];
    const std::int64_t first = index % runs * run;
    const std::int64_t end = min(first + run, to.extent[3]);
    const auto bytes = static_cast<std::size_t>((end - first) * to.element_size);
    if (!from.is_present() && (to.stride[3] == 1 || run == 1)) {
      memset(to.at(a, b, c, first), 0, bytes);
      return;
    }
    const bool sums = terms(0) * terms(1) * terms(2) * terms(3) != 1;
    const double factor = scale.value();
    if (run > 1 && !sums && !adds && factor == 1 && has_rows_alike()) {
      memcpy(to.at(a, b, c, first), from.at(a, b, c, first), bytes);
      return;
    }
    for (std::int64_t d = first; d < end; ++d) {
      const double term =
          !from.is_present() ? 0 : factor * (sums ? sum(a, b, c, d) : entry(a, b, c, d));
      to.set_real(a, b, c, d, adds ? to.real(a, b, c, d) + term : term);
    }
  }

  KOKKOS_FUNCTION bool has_rows_alike() const {
    return from.element == to.element && from.stride[3] == 1 && to.stride[3] == 1;
  }

  KOKKOS_FUNCTION std::int64_t terms(int axis) const {
    return to.extent[axis] == 1 ? from.extent[axis] : 1;
  }

  KOKKOS_FUNCTION double entry(std::int64_t a, std::int64_t b, std::int64_t c,
                               std::int64_t d) const {
    if (from.element != element_of<std::int64_t>) return from.real(a, b, c, d);
    return ExactSum<Real>::value(static_cast<const std::int64_t*>(from.at(a, b, c, d)));
  }

  KOKKOS_FUNCTION double sum(std::int64_t a, std::int64_t b, std::int64_t c, std::int64_t d) const {
    double total = 0;
    for (std::int64_t i = 0; i < terms(0) * terms(1) * terms(2); ++i) {
      for (std::int64_t j = 0; j < terms(3); ++j) {
        total += entry(a + i / terms(2) / terms(1), b + i / terms(2) % terms(1), c + i % terms(2),
                       d + j);
      }
    }
    return total;
  }

  Array from;
  Array to;
  bool adds;
  std::int64_t run;
  LossScale scale;  ///< a factor on `from`
};

/// The same array, with its rows joined into longer ones as far as they lie end to end.
inline Array with_rows_joined(Array array) {
  for (int axis = 2; axis >= 0 && array.stride[3] == 1 &&
                     (array.extent[axis] == 1 || array.stride[axis] == array.extent[3]);
       --axis) {
    array.extent[3] *= array.extent[axis];
    array.extent[axis] = 1;
  }
  return array;
}

template <class Real, class Space>
void transfer(const Space& space, const Array& from, const Array& to, bool adds,
              LossScale scale = {}) {
  static const std::string label = "heed::gradient";
  if (to.size() == 0) return;
  // A CPU thread takes a stretch that pays for its index arithmetic. GPU threads take neighbouring
  // entries, so that their accesses coalesce.
  constexpr std::int64_t run = is_host_space<Space> ? 4096 : 1;
  const Transfer<Real> kernel{from, from.is_present() ? to : with_rows_joined(to), adds, run,
                              scale};
  const std::int64_t rows = to.size() / kernel.to.extent[3];
  for_each_index(label, space, rows * divide_up(kernel.to.extent[3], kernel.run), kernel);
}

}  // namespace heed::detail
