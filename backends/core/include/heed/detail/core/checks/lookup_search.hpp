#pragma once

// The compiled half of the search for a look-up that is out of range.

#include <cstdint>
#include <string>

#include "heed/detail/core/batch.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/detail/dsl/support/key_lists.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {

/// What is wrong at the first pair of a region, in the words of an Error.
std::string out_of_range_text(const Region& pair, const OutOfRange& out_of_range);

class OutOfRangeError : public Error {
 public:
  using Error::Error;
};

/// The parts of the search that depend on the formula's type.
struct OutOfRangeSearch {
  /// Bounds whether any look-up in a region is out of range. The number is Table::longest_scan.
  FunctionRef<OutOfRange(const Region&, std::int32_t)> bound;
  /// Tries each pair. Without it, only the edges of a call are searched, where most mistakes show.
  FunctionRef<void(const Region&)> look = {};  // NOLINT(readability-redundant-member-init)
  /// Whether the answer can differ between sequences, and between heads. If not, only the last is
  /// searched.
  bool by_batch;
  bool by_head;
};

/// Throws OutOfRangeError if it finds one.
void refuse_out_of_range(const Batch& batch, bool readable, const OutOfRangeSearch& search);

/// The same for a mask with a list of keys, in time that follows the list. `listed` searches as if
/// every key were on it, and `unlisted` as if none were.
void refuse_out_of_range(const Batch& batch, const KeyLists& lists, const OutOfRangeSearch& listed,
                         const OutOfRangeSearch& unlisted);

}  // namespace heed::detail
