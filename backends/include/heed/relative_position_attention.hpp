#pragma once

#include <cstdint>

#include "heed/detail/result.hpp"
#include "heed/dsl/stages/scores.hpp"
#include "heed/dsl/variants/relative_bias.hpp"
#include "heed/run.hpp"

namespace heed {

/// A matrix of scores plus a clipped relative bias, as a new View. Each entry takes exactly one
/// rounded addition. To fill a View that exists, run `Scores(scores) | RelativeBias(...)` into it.
template <detail::ExecutionSpace Space, class Matrix, class Table>
[[nodiscard]] auto relative_position_attention([[maybe_unused]] const Space& space,
                                               [[maybe_unused]] const Matrix& scores,
                                               [[maybe_unused]] const Table& rel_bias,
                                               [[maybe_unused]] std::int64_t max_dist) {
  if constexpr (detail::FloatingView<Matrix, 2>) {
    const auto pipeline = Scores(scores) | RelativeBias(rel_bias, max_dist);
    using Layout = typename Matrix::execution_space::array_layout;
    auto out = detail::make_result<Matrix, typename Matrix::non_const_value_type**, Layout>(
        space, "heed::relative_position_attention", scores.extent(0), scores.extent(1));
    run(space, pipeline, out);
    return out;
  } else {
    static_assert(detail::never<Matrix>,
                  "heed: relative_position_attention takes a rank-2 floating-point View; for rank "
                  "4, run Scores(s) | RelativeBias(table, max_dist).");
    return Kokkos::View<float**>{};
  }
}

/// `relative_position_attention` on the default instance of the scores' execution space.
template <class Matrix, class Table>
[[nodiscard]] auto relative_position_attention(const Matrix& scores, const Table& rel_bias,
                                               std::int64_t max_dist) {
  return relative_position_attention(detail::default_instance<Matrix>(), scores, rel_bias,
                                     max_dist);
}

}  // namespace heed
