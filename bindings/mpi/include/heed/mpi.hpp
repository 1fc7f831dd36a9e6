#pragma once

// Attention over keys and values that are sharded by position. Link heed::mpi.
//
// Each rank passes the same pipeline, on its own shard. The result is that of one run on the shards
// concatenated in the order of the ranks: offsets, lengths and k_index refer to that whole
// sequence.

#include <mpi.h>

#include "heed/detail/mpi/sharded.hpp"
#include "heed/heed.hpp"

namespace heed {
namespace detail::mpi {

/// Whether a pipeline can be sharded. If not, the compilation stops with the reason.
template <class Space, class Argument, class Out>
consteval bool may_shard() {
  if constexpr (constexpr Mistake mistake = first_mistake<Space, Argument, Out, false>();
                mistake != Mistake::none) {
    static_cast<void>(&explain_mistake<mistake>);
    return false;
  } else {
    constexpr bool is_complete = requires {
      requires FirstStage<PipelineOf<Argument>>::computes_scores &&
                   stop_of<PipelineOf<Argument>> == Stop::output;
    };
    static_assert(
        is_complete,
        "heed: what is sharded is K and V, so the pipeline goes from Scores(q, k) to Values(v).");
    return is_complete;
  }
}

}  // namespace detail::mpi

/// Ring attention, for prefill: the queries are sharded too, and each rank gets the output of its
/// own queries. It is collective, and returns when `out` is ready. If any rank has a mistake, or
/// two disagree, all throw Error.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run_ring([[maybe_unused]] MPI_Comm communicator, [[maybe_unused]] const Space& space,
              [[maybe_unused]] const Pipeline& pipeline, [[maybe_unused]] const Out& out) {
  if constexpr (detail::mpi::may_shard<Space, Pipeline, Out>()) {
    auto& group = detail::mpi::Group::of(communicator, "run_ring");
    detail::mpi::Sharded(group, space, pipeline, out).ring();
  }
}

/// For decoding: every rank has the same queries, and gets the same output. Only partial results
/// are sent, and no key moves. It is collective, returns and throws as `run_ring` does.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run_sharded([[maybe_unused]] MPI_Comm communicator, [[maybe_unused]] const Space& space,
                 [[maybe_unused]] const Pipeline& pipeline, [[maybe_unused]] const Out& out) {
  if constexpr (detail::mpi::may_shard<Space, Pipeline, Out>()) {
    auto& group = detail::mpi::Group::of(communicator, "run_sharded");
    detail::mpi::Sharded(group, space, pipeline, out).gather();
  }
}

/// On the default instance of `out`'s execution space.
template <class Pipeline, class Out>
void run_ring(MPI_Comm communicator, const Pipeline& pipeline, const Out& out) {
  heed::run_ring(communicator, detail::default_instance<Out>(), pipeline, out);
}

template <class Pipeline, class Out>
void run_sharded(MPI_Comm communicator, const Pipeline& pipeline, const Out& out) {
  heed::run_sharded(communicator, detail::default_instance<Out>(), pipeline, out);
}

}  // namespace heed
