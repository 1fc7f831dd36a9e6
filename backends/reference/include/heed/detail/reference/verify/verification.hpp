#pragma once

// The interface from `verify` in the user's file to the comparison in src/verify/, which is
// compiled once.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "heed/detail/core/operand_job.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/detail/dsl/tree/error_interval.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"

namespace heed {

/// What `verify` found.
class [[nodiscard]] Verdict {
 public:
  Verdict(bool agrees, std::string message) : agrees_(agrees), message_(std::move(message)) {}

  /// Whether the kernel agrees with the reference, and no look-up is out of range.
  explicit operator bool() const { return agrees_; }

  /// One line, which names the first fault, or says what was compared.
  const std::string& message() const { return message_; }

 private:
  bool agrees_;
  std::string message_;
};

namespace detail {

/// A kernel's result, and the type-erased formula to compare it with. Every array is in host
/// memory.
struct Verification {
  Problem problem;  ///< with operands transformed in double, and the kernel's `out` and `lse`
  Element element = element_of<float>;  ///< of the operands before any transform
  bool on_device = false;
  bool transforms_q_or_k = false;
  bool transforms_v = false;
  std::vector<Array> vectors;  ///< tables that the score or the mask multiplies with Q
  bool mask_reads_scores = false;

  FunctionRef<void(const Problem&, std::int64_t row)> reference;  ///< runs DenseRows
  FunctionRef<ErrorInterval<bool>(const InexactPoint&)> mask;
  FunctionRef<ErrorInterval<double>(const InexactPoint&)> score;
  FunctionRef<ErrorInterval<double>(const InexactPoint&)> weight;
  FunctionRef<std::int32_t(const Point<double>&)> value_row;   ///< if there is a value term
  FunctionRef<OutOfRange(const Point<double>&)> out_of_range;  ///< if there is any table
  FunctionRef<Coverage(const Region&)> coverage;

  int threads = 1;
  /// Calls its argument with each number below `threads`, in parallel.
  FunctionRef<void(FunctionRef<void(int)>)> in_parallel;
};

/// Compares whole query rows that have about `most_pairs` pairs in all, or more if they are very
/// long: the first row, the last, and others spread over the sequences, heads and positions. If the
/// problem has no output, it only searches for a look-up that is out of range.
Verdict compare(const Verification& verification, std::int64_t most_pairs);

/// Compares `job.to`, the result of an operand that ran alone, with the reference's `expected`.
Verdict compare_operand(const OperandJob& job, const Array& expected);

}  // namespace detail
}  // namespace heed
