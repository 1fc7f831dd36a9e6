#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Adds `-slopes[head] * |q_pos - k_pos|` (Press et al. 2022, "Train Short, Test Long"). It does
/// not mask: a causal model adds CausalMask. Kernels that add `slope * k_pos` instead get the same
/// weights, but another lse.
template <class Slopes>
[[nodiscard]] auto AlibiBias([[maybe_unused]] const Slopes& slopes) {
  using namespace placeholders;
  if constexpr (authoring::FloatingView<Slopes, 1>) {
    const auto slope = lookup(named_table("AlibiBias", "slopes", slopes, {TableAxis::heads}), head);
    return Bias(-slope * abs(q_pos - k_pos));
  } else {
    static_assert(
        authoring::never<Slopes>,
        "heed: AlibiBias takes a rank-1 floating-point View, with a slope for each head.");
    return authoring::Refused{};
  }
}

/// The slopes of BLOOM and MPT. With n the largest power of two not above `heads`, the first n
/// fall geometrically from 2^(-8/n) to 2^-8, and the rest are every other one of those for 2n.
template <class T = float, class Space = Kokkos::DefaultExecutionSpace>
[[nodiscard]] Kokkos::View<T*, Space> alibi_slopes(std::int64_t heads) {
  if (heads < 0) authoring::fail("alibi_slopes", {"heads is ", heads, ", expected at least 0"});
  const Kokkos::View<T*, Space> slopes("heed::alibi_slopes", static_cast<std::size_t>(heads));
  const auto on_host = Kokkos::create_mirror_view(slopes);
  const auto n = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  for (std::int64_t h = 0; h < heads; ++h) {
    const std::int64_t steps = h < n ? 2 * (h + 1) : 2 * (h - n) + 1;
    on_host(h) =
        static_cast<T>(std::exp2(-4 * static_cast<double>(steps) / static_cast<double>(n)));
  }
  Kokkos::deep_copy(slopes, on_host);
  return slopes;
}

}  // namespace heed
