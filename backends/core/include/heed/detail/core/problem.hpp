#pragma once

#include <cmath>
#include <cstdint>

#include "heed/detail/core/batch.hpp"
#include "heed/detail/core/storage.hpp"
#include "heed/detail/dsl/stop.hpp"

namespace heed::detail {

/// The parameter block of an attention kernel: one call's arrays and numbers, without their types.
/// Code that takes only this is compiled once, for every pipeline, layout and element type.
struct Problem : Batch {
  Array q;  ///< present with `k`, unless the scores are given
  Array k;
  Array scores;
  Array v;
  Storage storage[3];  ///< for each Side
  Array sinks;         ///< for each head, a logit with which the softmax starts
  Array value_table;   ///< of the formula's value term: (0, head or 0, row, feature)

  Array out;
  Array lse;          ///< optional: (0, batch, head, query)
  Array row_max;      ///< optional, and indexed as lse
  Array max_and_sum;  ///< optional: the row max and row sum, as (batch, head, query, 0 or 1)

  double scale = 1;
  std::int64_t head_dim_limit = max_head_dim;  ///< of q, k and v
  Stop stop = Stop::scores;
  bool pointwise = false;  ///< whether the final scores are the weights, with no softmax

  HEED_DETAIL_FUNCTION const Array& source() const { return q.is_present() ? q : scores; }

  /// Of the output.
  std::int64_t columns() const { return stop == Stop::output ? v.extent[3] : keys(); }

  HEED_DETAIL_FUNCTION const Array& operand(Side side) const {
    return side == Side::queries ? q : side == Side::keys ? k : v;
  }

  HEED_DETAIL_FUNCTION OperandRows stored(Side side) const {
    return {operand(side), storage[static_cast<int>(side)]};
  }

  /// Puts an array in the place of an operand. It does not change the shape of the batch.
  void replace(Side side, const Array& array, const Storage& its_storage = {}) {
    (side == Side::queries ? q : side == Side::keys ? k : v) = array;
    storage[static_cast<int>(side)] = its_storage;
  }

  /// Whether K or V is anything but a plain array of the source's type.
  bool has_stored_cache() const {
    const auto is_stored = [this](Side side) {
      return operand(side).is_present() &&
             (!stored(side).storage.is_plain() || operand(side).element != source().element);
    };
    return is_stored(Side::keys) || is_stored(Side::values);
  }

  /// The final score that gives a pair no weight.
  template <class Real>
  HEED_DETAIL_FUNCTION Real masked_score() const {
    return pointwise ? 0 : lowest<Real>;
  }

  HEED_DETAIL_FUNCTION bool wants_statistics() const {
    return lse.is_present() || row_max.is_present() || max_and_sum.is_present();
  }

  /// Records a row's softmax wherever it is wanted. A row with no weight has a `row_sum` of 0.
  /// `Real` is the accumulation type, which `max_and_sum` holds. The lse is computed in `Wide`.
  template <class Real, class Wide>
  HEED_DETAIL_FUNCTION void write_statistics(std::int64_t batch, std::int64_t head,
                                             std::int64_t row, Wide greatest, Wide row_sum) const {
    if (max_and_sum.is_present()) {
      *static_cast<Real*>(max_and_sum.at(batch, head, row, 0)) = static_cast<Real>(greatest);
      *static_cast<Real*>(max_and_sum.at(batch, head, row, 1)) = static_cast<Real>(row_sum);
    }
    if (row_sum == 0) greatest = lowest<Wide>;
    if (lse.is_present()) lse.set_real(0, batch, head, row, greatest + std::log(row_sum));
    // A NaN score need not have become the row max, but it has made the row sum NaN. So has +inf.
    if (row_max.is_present()) {
      row_max.set_real(0, batch, head, row,
                       is_nan(row_sum) && greatest != highest<Wide> ? row_sum : greatest);
    }
  }

  /// Makes it write no statistics.
  void drop_statistics() { lse = row_max = max_and_sum = {}; }
};

}  // namespace heed::detail
