#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// The state in which a row's online softmax starts. A sink is a key that came before all others
/// and has no value, so this is all that a kernel needs to know of it. The row max starts at the
/// least finite number, so that a masked score never gives -inf minus -inf.
template <class Real>
struct SoftmaxStart {
  HEED_DETAIL_FUNCTION SoftmaxStart(const Problem& problem, std::int64_t head,
                                    bool has_sink = true) {
    if (!has_sink || !problem.sinks.is_present()) return;
    const auto sink = static_cast<Real>(problem.sinks.real(0, 0, 0, head));
    row_max = max(row_max, sink);
    row_sum = is_nan(sink) ? sink : sink == lowest<Real> ? 0 : 1;
  }

  Real row_max = -largest_finite<Real>;
  Real row_sum = 0;  ///< the sum of e^(score - row max)
};

}  // namespace heed::detail
