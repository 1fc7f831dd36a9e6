#pragma once

// The run-time checks that are the same for every pipeline. Each throws Error.
//
// The contents of Views are `readable` only for a host space: even in shared memory, a device may
// still be writing them. Where they are not, a check leaves them to the back end.

#include <array>
#include <cstdint>
#include <span>

#include "heed/detail/core/append/job.hpp"
#include "heed/detail/core/checks/overlap.hpp"
#include "heed/detail/core/operand_job.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/ops/confine.hpp"
#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {

/// A gradient that `backward` writes.
struct GradientTarget {
  const char* name;  ///< of its operand or table
  Array array;
  bool written = false;
};

/// What the tables and settings of a call are checked against.
struct CheckScope {
  CheckScope(const Batch& sequences, bool reads_views) : batch(sequences), readable(reads_views) {}

  CheckScope(const Problem& problem, bool reads_views, std::span<const GradientTarget> targets = {})
      : batch(problem),
        readable(reads_views),
        key_head_dim(problem.q.extent[3]),
        value_head_dim(problem.v.extent[3]),
        out(&problem.out),
        lse(&problem.lse),
        row_max(&problem.row_max),
        gradients(targets) {}

  CheckScope(const OperandJob& job, bool reads_views)
      : batch(job), readable(reads_views), out(&job.to) {}

  const Batch& batch;
  bool readable;
  std::int64_t key_head_dim = 0;
  std::int64_t value_head_dim = 0;
  // What the call writes, which no input may overlap.
  const Array* out = nullptr;
  const Array* lse = nullptr;
  const Array* row_max = nullptr;
  std::span<const GradientTarget> gradients;
};

/// Shapes, limits, lengths, offsets and overlap. The output need not be present.
void check_problem(const Problem& problem, const CheckScope& scope);

/// The same for an operand that runs alone.
void check_lone_operand(const OperandJob& job, bool readable);

/// The jobs of K and of any V.
void check_append(std::span<const AppendJob> jobs, bool readable);

/// That a Quantized cache can hold the new rows.
void check_quantizable(const AppendJob& job);

/// The shapes of the gradients that come in, and that the targets lie apart from those, and from
/// each other unless they are the same. They must include those `promised`.
void check_backward(const Problem& problem, const Array& d_out, const Array& d_lse,
                    std::span<const GradientTarget> targets,
                    std::span<const GradientTarget> promised);

/// The result of attention over some of the keys.
struct Partial {
  Array out;
  Array lse;
};

/// That the shapes agree, and that `merged` is one of the others or lies apart from them.
void check_merge(const Partial& a, const Partial& b, const Partial& merged);

/// That a table has the extents that its stage asked for, and lies apart from the outputs.
void check_table(const CheckScope& scope, const TableInfo& table);

/// That every position in use is one that the operation allows.
void check_confined(const CheckScope& scope, const Confine& op);

/// As expect_shape, for K or V with its scales.
void check_stored(const char* stage, const char* name, const OperandRows& operand,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why);

/// That the pool has the pages of some rows of one sequence.
void check_pages(const char* name, const OperandRows& operand, std::int64_t batch, Range rows);

/// The same for all the keys in use, of each sequence that has a query.
void check_pages(const Problem& problem);

/// That every position is below 2^31 in size. `name` is that of the offset.
void expect_positions(const char* stage, const char* name, const Tokens& tokens);

/// That the starts of a ragged batch rise from 0, within Q.
void check_starts(const char* stage, const Batch& sequences);

/// Calls `visit` with regions, none empty, that together hold every pair in use. Where settings
/// cannot be read, they are taken to have their defaults.
void for_each_region(const Batch& sequences, bool readable, FunctionRef<void(const Region&)> visit);

}  // namespace heed::detail
