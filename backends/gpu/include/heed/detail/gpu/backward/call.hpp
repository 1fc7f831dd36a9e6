#pragma once

// What the backward kernels are given.

#include <cstdint>

#include "heed/detail/core/backward/gradients.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/norms.hpp"

namespace heed::detail::gpu {

/// The number of a row of Q, among those of all heads and sequences.
HEED_DETAIL_FUNCTION std::int64_t row_number(const Problem& problem, std::int64_t batch,
                                             std::int64_t head, std::int64_t row) {
  return ((problem.is_ragged() ? 0 : batch) * problem.heads() + head) * problem.queries() + row;
}

/// A RowState in whole chunks.
template <class Real>
struct alignas(chunk_bytes) StoredState {
  RowState<Real> state;
};

/// What Hopper's kernel leaves to the general ones, in one sequence's head of K and V.
enum Leftover : int {
  nothing_left = 0,
  operands_left = 1,    ///< some of dQ, dK or dV was not finite
  everything_left = 2,  ///< some row's lse is too coarse to give P
};

/// The workspace of a backward call.
template <class Real>
struct BackwardMemory {
  HEED_DETAIL_FUNCTION int& leftover(const Problem& problem, std::int64_t batch,
                                     std::int64_t head) const {
    return leftovers[batch * problem.kv_heads() + head / (problem.heads() / problem.kv_heads())];
  }

  StoredState<Real>* states = nullptr;  ///< by `row_number`
  Norms norms = {};

  // Only with Hopper's kernel:
  int* leftovers = nullptr;
  float* query_sums = nullptr;  ///< dQ without the scale: `sum_pitch` floats for each `row_number`
  int sum_pitch = 0;
};

template <class Fused, class Derived>
struct BackwardCall {
  /// For the general kernels.
  HEED_DETAIL_FUNCTION int work_in(const Region& pairs) const {
    if (memory.leftovers == nullptr) return everything_left;
    return memory.leftover(problem, pairs.batches.begin, pairs.heads.begin);
  }

  HEED_DETAIL_FUNCTION auto& state(std::int64_t batch, std::int64_t head,
                                   std::int64_t query) const {
    return memory.states[row_number(problem, batch, head, query)].state;
  }

  /// A query that is not in use gets the state of the last one in use.
  HEED_DETAIL_FUNCTION auto& state(const Region& pairs, std::int64_t query) const {
    return state(pairs.batches.begin, pairs.heads.begin, min(query, pairs.queries.end - 1));
  }

  Problem problem;
  Gradients gradients;
  Fused fused;
  Derived derived;
  BackwardMemory<typename Fused::Real> memory = {};
};

}  // namespace heed::detail::gpu
