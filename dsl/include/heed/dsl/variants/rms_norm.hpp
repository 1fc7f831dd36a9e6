#pragma once

#include <Kokkos_Core.hpp>
#include <cmath>
#include <limits>

#include "heed/dsl/operand_stage.hpp"

namespace heed {
namespace builtin_impl {

struct DivideByRms {
  static constexpr const char* name = "rms_norm";
  static constexpr bool reads_position = false;
  template <class Real>
  static constexpr Real least_normal = std::numeric_limits<Real>::min();

  KOKKOS_FUNCTION void apply(const auto& x, const auto& weight) const {
    const auto r = inverse_rms(x);
    x.for_each([&](int f) { x[f] = x[f] * r * weight[f]; });
  }

  /// With n = r x and g = d weight, the gradient of x is r (g - n mean(g n)).
  KOKKOS_FUNCTION void backward(const auto& x, const auto& weight, const auto& d,
                                const auto& d_weight) const {
    const auto r = inverse_rms(x);
    const auto along = mean(x, [&](int f) { return d[f] * weight[f] * (x[f] * r); });
    x.for_each([&](int f) {
      d_weight[f] = d[f] * (x[f] * r);
      d[f] = r * (d[f] * weight[f] - x[f] * r * along);
    });
  }

  template <class Row, class Real = typename Row::Real>
  KOKKOS_FUNCTION Real inverse_rms(const Row& x) const {
    const Real square = mean(x, [&](int f) { return x[f] * x[f]; }) + static_cast<Real>(eps);
    if (least_normal<Real> <= square && !Kokkos::isinf(square)) return 1 / std::sqrt(square);
    // The squares have left the range of Real, so measure the row in another unit.
    constexpr int power = std::numeric_limits<Real>::max_exponent * 9 / 16;
    const Real unit = std::ldexp(Real{1}, square > 1 ? -power : power);
    return unit / std::sqrt(mean(x, [&](int f) { return x[f] * unit * (x[f] * unit); }) +
                            static_cast<Real>(eps * unit * unit));
  }

  template <class Row, class Real = typename Row::Real>
  KOKKOS_FUNCTION static Real mean(const Row& x, const auto& term) {
    return x.sum(term) / static_cast<Real>(x.size());
  }

  double eps;
};

}  // namespace builtin_impl

/// On an operand: each row x becomes `weight * x / sqrt(mean(x^2) + eps)` (Zhang and Sennrich 2019,
/// "Root Mean Square Layer Normalization"). On Q and K it is QK-norm. The weight is (D), or (H, D)
/// for the operand's own heads.
template <class View>
[[nodiscard]] auto RmsNorm([[maybe_unused]] const View& weight, double eps) {
  if (!(eps >= 0) || std::isinf(eps))
    authoring::fail("RmsNorm", {"eps is ", eps, ", expected a finite number of at least 0"});
  if constexpr (authoring::FloatingView<View, 1, 2>) {
    return authoring::RowStage(builtin_impl::DivideByRms{eps},
                               named_table("RmsNorm", "weight", weight));
  } else {
    static_assert(authoring::never<View>,
                  "heed: RmsNorm takes a floating-point weight of shape (D) or (H, D).");
    return authoring::NoStage{};
  }
}

}  // namespace heed
