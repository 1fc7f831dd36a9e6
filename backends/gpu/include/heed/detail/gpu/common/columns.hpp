#pragma once

// Gathering (core/gather.hpp) reuses the kernels' loops. A task's range of columns then counts
// slots, and a slot stands for a key, or in the kernel for dK and dV, for a query. The slots of the
// listed columns come first, in rising order. If the mask may keep others, every column follows
// once more, and those that were listed are masked there.

#include <cstdint>

#include "heed/detail/core/gather.hpp"
#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// MMA traits for a kernel that gathers its columns. Unless those are queries, its rows are some
/// heads of one query, or of a few.
template <class Mma, bool VisitsUnlisted>
struct Gathering : Mma {
  static constexpr bool visits_unlisted = VisitsUnlisted;
  using Narrow = Gathering;  ///< for the redo, in place of any that `Mma` has
};

template <class Mma>
inline constexpr bool is_gathering = false;
template <class Mma, bool VisitsUnlisted>
inline constexpr bool is_gathering<Gathering<Mma, VisitsUnlisted>> = true;

/// What a task's slots stand for.
class Columns {
 public:
  Columns() = default;

  /// An entry of `list` names `block` columns, whose indices are `first_index` more than their
  /// numbers. If `is_exact`, all the task's rows have them on their own lists.
  HEED_DETAIL_FUNCTION Columns(SortedList list, int block, std::int64_t first_index, Range in_use,
                               bool is_exact)
      : list_(list),
        block_(static_cast<unsigned>(block)),
        first_index_(static_cast<int>(first_index)),
        first_unlisted_(static_cast<int>(in_use.begin)),
        is_exact_(is_exact) {
    listed_end_ = listed_before(in_use.end);
  }

  /// The slots for the same columns in use.
  template <class Mma>
  HEED_DETAIL_FUNCTION Range slots(Range in_use) const {
    return {listed_before(in_use.begin), listed_end_ + (Mma::visits_unlisted ? in_use.size() : 0)};
  }

  /// A slot past the last reads no memory.
  HEED_DETAIL_KERNEL int operator[](int slot) const {
    const auto n = static_cast<unsigned>(slot);
    if (n >= modular(listed_end_)) return static_cast<int>(n - listed_end_ + first_unlisted_);
    return static_cast<int>(list_.entries[n / block_] * block_ + n % block_) - first_index_;
  }

  /// Whether a slot's column has had an earlier one.
  template <class Mma>
  HEED_DETAIL_KERNEL bool repeats(int slot) const {
    return Mma::visits_unlisted && slot >= listed_end_ && list_.contains(entry_of((*this)[slot]));
  }

  /// The least range that holds the columns of some slots.
  HEED_DETAIL_KERNEL Range hull(Range slots) const {
    Range found{(*this)[static_cast<int>(slots.begin)], (*this)[static_cast<int>(slots.end) - 1]};
    if (slots.begin < listed_end_ && slots.end > listed_end_)
      found = {first_unlisted_, max<std::int64_t>(found.end, (*this)[listed_end_ - 1])};
    return {found.begin, found.end + 1};
  }

  /// A mask's coverage of `pairs`, whose columns are slots.
  template <class Mma, bool Transposed, class Mask>
  HEED_DETAIL_KERNEL Coverage coverage(const Mask& mask, Region pairs) const {
    using Real = typename Mma::Real;
    Range& range = Transposed ? pairs.queries : pairs.keys;
    const bool has_listed = !Mma::visits_unlisted || range.begin < listed_end_;
    const bool has_unlisted = Mma::visits_unlisted && range.end > listed_end_;
    range = hull(range);
    const Coverage found =
        coverage_given<Real>(mask, pairs, {is_exact_ && !has_unlisted, has_listed});
    const bool may_repeat = found == Coverage::full && has_unlisted &&
                            list_.contains({entry_of(range.begin), entry_of(range.end - 1)}).hi;
    return may_repeat ? Coverage::partial : found;
  }

 private:
  HEED_DETAIL_FUNCTION int entry_of(std::int64_t column) const {
    return static_cast<int>(static_cast<unsigned>(column + first_index_) / block_);
  }

  /// How many listed columns come before this one.
  HEED_DETAIL_FUNCTION int listed_before(std::int64_t column) const {
    const unsigned whole = static_cast<unsigned>(list_.count_below(entry_of(column))) * block_;
    const unsigned part = static_cast<unsigned>(column + first_index_) % block_;
    return static_cast<int>(whole + (list_.contains(entry_of(column)) ? part : 0));
  }

  SortedList list_;
  unsigned block_ = 1;
  int first_index_ = 0;
  int listed_end_ = 0;
  int first_unlisted_ = 0;
  bool is_exact_ = false;
};

}  // namespace heed::detail::gpu
