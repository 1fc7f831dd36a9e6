#pragma once

// Attention over keys and values that are sharded by position. Link heed::mpi.
//
// Each rank passes the same pipeline, on its own shard. The result is that of one run on the shards
// laid end to end in the order of the ranks: offsets, lengths and k_index speak of that whole.

#include <mpi.h>

#include "heed/detail/mpi/sharded.hpp"
#include "heed/heed.hpp"

namespace heed {
namespace detail::mpi {

template <class Space, class Given, class Out>
consteval bool may_shard() {
  if constexpr (constexpr Mistake fault = first_mistake<Space, Given, Out, false>();
                fault != Mistake::none) {
    static_cast<void>(&explain_mistake<fault>);
    return false;
  } else {
    constexpr bool is_whole = requires {
      requires FirstStage<PipelineOf<Given>>::computes_scores &&
                   stop_of<PipelineOf<Given>> == Stop::output;
    };
    static_assert(
        is_whole,
        "heed: what is sharded is K and V, so the pipeline goes from Scores(q, k) to Values(v).");
    return is_whole;
  }
}

}  // namespace detail::mpi

/// For prompts: the queries are sharded too, and each rank gets the output of its own. It is
/// collective, and returns when `out` is ready. If any rank has a mistake, or two disagree, all
/// throw Error.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run_ring([[maybe_unused]] MPI_Comm communicator, [[maybe_unused]] const Space& space,
              [[maybe_unused]] const Pipeline& pipeline, [[maybe_unused]] const Out& out) {
  if constexpr (detail::mpi::may_shard<Space, Pipeline, Out>()) {
    auto& group = detail::mpi::Group::of(communicator, "run_ring");
    detail::mpi::Sharded(group, space, pipeline, out).ring();
  }
}

/// For decoding: every rank has the same queries, and gets the same output. No key moves. It is
/// otherwise as `run_ring`.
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
