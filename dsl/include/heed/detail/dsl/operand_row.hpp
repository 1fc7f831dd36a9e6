#pragma once

#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/config.hpp"

namespace heed::detail {

/// Which row of an operand a transform has.
struct Token {
  std::int64_t batch;
  std::int64_t head;  ///< of the operand, so for K and V not that of a query
  std::int64_t row;   ///< in the operand; for a ragged batch, in the packed rows
  std::int64_t position;
};

/// A row of an operand, in the accumulation type. `Loops` is a back end's way to run `for_each` and
/// `sum`. On a GPU several threads hold the same row and share out those loops, so nothing else may
/// touch the entries.
template <class Entry, class Loops>
class OperandRow {
 public:
  using Real = std::remove_const_t<Entry>;

  HEED_DETAIL_FUNCTION OperandRow(Entry* entries, int size, const Token& token, const Loops& loops)
      : entries_(entries), size_(size), token_(token), loops_(loops) {}

  HEED_DETAIL_FUNCTION Entry& operator[](int feature) const { return entries_[feature]; }
  HEED_DETAIL_FUNCTION int size() const { return size_; }
  HEED_DETAIL_FUNCTION const Token& token() const { return token_; }

  /// Calls `visit(f)` for each feature, in any order or all at once. So no call may write an entry
  /// that another touches.
  HEED_DETAIL_FOR_EITHER_SIDE
  template <class Visit>
  HEED_DETAIL_FUNCTION void for_each(const Visit& visit) const {
    loops_.for_each(size_, visit);
  }

  /// The sum of `term(f)` over the features, in an order that is the same in every run.
  HEED_DETAIL_FOR_EITHER_SIDE
  template <class Term>
  HEED_DETAIL_FUNCTION Real sum(const Term& term) const {
    return loops_.template sum<Real>(size_, term);
  }

  /// The same token's row of another array.
  template <class Other>
  HEED_DETAIL_FUNCTION OperandRow<Other, Loops> with_entries(Other* entries) const {
    return {entries, size_, token_, loops_};
  }

 private:
  Entry* entries_;
  int size_;
  Token token_;
  Loops loops_;
};

/// The simplest Loops.
struct SerialLoops {
  template <class Visit>
  HEED_DETAIL_FUNCTION static void for_each(int count, const Visit& visit) {
    for (int f = 0; f < count; ++f) visit(f);
  }

  template <class Real, class Term>
  HEED_DETAIL_FUNCTION static Real sum(int count, const Term& term) {
    Real total = 0;
    for (int f = 0; f < count; ++f) total += static_cast<Real>(term(f));
    return total;
  }
};

/// Stands for any back end's row, in asking which members a transform has.
template <class Entry>
using AnyRow = OperandRow<Entry, SerialLoops>;

}  // namespace heed::detail
