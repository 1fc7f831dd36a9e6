#pragma once

#include "heed/detail/dsl/support/array.hpp"

namespace heed::detail {

/// Whether two arrays have each entry in the same place.
bool is_same_array(const Array& a, const Array& b);

/// Whether two arrays may share a byte. Exact, unless their strides interleave too intricately to
/// decide quickly.
bool may_overlap(const Array& a, const Array& b);

/// Whether two indices of an array may name the same entry.
bool may_overlap_itself(const Array& array);

}  // namespace heed::detail
