#pragma once

#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// A row's online softmax before its first key: it has met the sink, if there is one. A row max that
/// starts finite never meets -inf minus -inf.
template <class Real>
struct SoftmaxStart {
  HEED_DETAIL_FUNCTION SoftmaxStart(const Problem& problem, std::int64_t head,
                                    bool has_sink = true) {
    if (!has_sink || !problem.sinks.is_present()) return;
    const auto sink = static_cast<Real>(problem.sinks.real(0, 0, 0, head));
    peak = max(peak, sink);
    total = is_nan(sink) ? sink : sink == lowest<Real> ? 0 : 1;
  }

  Real peak = -largest_finite<Real>;
  Real total = 0;  ///< the sum of e^(score - row max)
};

}  // namespace heed::detail
