#pragma once

// What a backward pass adds to a Problem, without its types.

#include <cmath>
#include <cstdint>

#include "heed/detail/core/problem.hpp"

namespace heed::detail {

/// The expression in which a table is read: that of the score, of the weight, or of a pair's value.
enum class Flow { score, weight, value };

/// Where the terms of one table's gradient are summed (schedule/table_sums.hpp).
struct TableSums {
  void* data = nullptr;
  /// Whether the entries are integers, to which any thread may add in any order. Otherwise they
  /// have the accumulation type, and each belongs to one query row.
  bool exact = false;
  bool by_key = false;  ///< whether it belongs to one key of that row, too

  HEED_DETAIL_FUNCTION bool wanted() const { return data != nullptr; }
};

struct Gradients {
  Array d_out;
  Array d_lse;  ///< indexed as lse, if it is present
  /// For each Side, of the operand after its transforms, if it is wanted. Given scores stand as Q. They
  /// start at 0, except that of Q where all rows are in use.
  Array operands[3];
  Array sink_terms;  ///< indexed as lse: what each row adds to its sink's gradient
  // Whether the same query row of two sequences, or of two heads, adds to the same sums that are not
  // exact.
  bool sequences_share_rows = false;
  bool heads_share_rows = false;

  HEED_DETAIL_FUNCTION const Array& of(Side side) const { return operands[static_cast<int>(side)]; }
  bool shares_rows() const { return sequences_share_rows || heads_share_rows; }
};

HEED_DETAIL_FUNCTION bool has_softmax(const Problem& problem) {
  return problem.stop != Stop::scores && !problem.pointwise;
}

/// A row's weights are factor * e^(score - row max), and a score's gradient is its weight times that
/// of the weight, less `delta`.
template <class Real>
struct RowState {
  Real peak = 0;
  Real factor = 1;
  Real delta = 0;

  /// `product` is that of the row's output with its gradient.
  HEED_DETAIL_FUNCTION static RowState of(const Problem& problem, const Gradients& gradients,
                                          std::int64_t batch, std::int64_t head, std::int64_t row,
                                          Real product) {
    const Real d_lse =
        gradients.d_lse.is_present() ? gradients.d_lse.real<Real>(0, batch, head, row) : 0;
    return {problem.lse.real<Real>(0, batch, head, row), 1, product - d_lse};
  }

  /// Whether an lse is so large that its rounding would show in the weights. The row's softmax is
  /// then worked out again.
  HEED_DETAIL_FUNCTION static bool is_coarse(Real lse) {
    return abs(lse) > 256 && abs(lse) < highest<Real>;
  }

  HEED_DETAIL_FUNCTION RowState refined(Real exact_peak, Real total) const {
    return is_coarse(peak) && total > 0 ? RowState{exact_peak, factor / total, delta} : *this;
  }

  HEED_DETAIL_FUNCTION void write_sink_term(const Problem& problem, const Gradients& gradients,
                                            std::int64_t batch, std::int64_t head,
                                            std::int64_t row) const {
    if (!gradients.sink_terms.is_present()) return;
    const Real sink = problem.sinks.real<Real>(0, 0, 0, head);
    if (sink == lowest<Real> || delta == 0) return;
    gradients.sink_terms.set_real(0, batch, head, row,
                                  -factor * std::exp(sink == peak ? 0 : sink - peak) * delta);
  }
};

}  // namespace heed::detail
