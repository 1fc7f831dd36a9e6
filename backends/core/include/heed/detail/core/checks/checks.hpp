#pragma once

// The run-time checks that are the same for every pipeline. Each throws Error. Those that take
// `readable` look at the contents of Views only if it is true.

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/dsl/error.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"

namespace heed::detail {

/// Shapes, limits, lengths, offsets and overlap. The output need not be given.
void check_problem(const Problem& problem, bool readable);

/// That a table has the extents that its stage asked for, and lies apart from the outputs.
void check_table(const Problem& problem, const TableInfo& table, bool readable);

/// `why` says where the expected extents come from.
void expect_shape(const char* stage, const char* name, const Array& array,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why);

/// The same for K or V, with its scales.
void check_stored(const char* stage, const char* name, const Stored& operand,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why);

/// That the pool has the pages of some rows of one item.
void check_pages(const char* name, const Stored& operand, std::int64_t batch, Range rows);

/// The same for all the keys in use, of each item that has a query.
void check_pages(const Problem& problem);

/// That every position is below 2^31 in size. `name` is that of the offset.
void expect_positions(const char* stage, const char* name, const Tokens& tokens);

/// That the starts of a ragged batch rise from 0, within Q.
void check_starts(const char* stage, const Problem& problem);

/// The problems of K and of any V. In each, the new rows stand as Q, and their cache as K.
void check_append(std::span<const Problem> parts, bool readable);

/// That the scales of a Quantized cache can hold those of the new rows of K or V.
void check_quantizable(const Problem& part, Side side);

/// Calls `visit` with regions, none empty, that together hold every pair in use. Where settings
/// cannot be read, they are taken to have their defaults.
void for_each_region(const Problem& problem, bool readable, FunctionRef<void(const Region&)> visit);

/// What is wrong at the first pair of a region, in the words of an Error.
std::string out_of_range_text(const Region& pair, const OutOfRange& out_of_range);

class OutOfRangeError : public Error {
 public:
  using Error::Error;
};

/// What a formula's own code does in a search for misreads.
struct OutOfRangeSearch {
  /// Bounds over a region. The number is Table::longest_scan.
  FunctionRef<OutOfRange(const Region&, std::int32_t)> bound;
  /// Tries each pair. Without it, only the edges of a call are searched, where most mistakes show.
  FunctionRef<void(const Region&)> look = {};  // NOLINT(readability-redundant-member-init)
  /// If one of these is false, the last batch item, or the last head, stands for all.
  bool by_batch;
  bool by_head;
};

/// Throws OutOfRangeError if it finds one.
void refuse_out_of_range(const Problem& problem, bool readable, const OutOfRangeSearch& search);

/// An operand, as its stages see it when they are checked.
struct OperandUse {
  const Problem& problem;
  Side side;
  bool readable;

  const char* name() const;
  std::int64_t width() const { return problem.operand(side).extent[3]; }
};

/// That `positions` has an entry for each row of an operand, or that for each batch item.
void check_positions(const OperandUse& use, const char* stage, const Array& positions);

/// That a table has a row for each position in use: the operand's own, or else those of
/// `positions`, if that is given.
void check_position_table(const OperandUse& use, const char* stage, const char* name,
                          const Array& table, const Array& positions);

/// The shapes of the gradients that come in, and that the problem's targets lie apart from those,
/// and from each other unless they are the same. They must include those `promised`.
void check_backward(const Problem& problem, const Array& d_out, const Array& d_lse,
                    std::span<const Target> promised);

/// The result of attention over some of the keys.
struct Partial {
  Array out;
  Array lse;
};

/// That the shapes agree, and that `merged` is one of the others or lies apart from them.
void check_merge(const Partial& a, const Partial& b, const Partial& merged);

}  // namespace heed::detail
