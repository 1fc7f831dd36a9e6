#pragma once

#include "heed/detail/core/run.hpp"
#include "heed/detail/cpu/back_end.hpp"
#include "heed/detail/gpu/launch.hpp"
#include "heed/dsl/error.hpp"
#include "heed/workspace.hpp"

namespace heed {

/// Enqueues a pipeline on an execution space instance. `out` takes whatever the pipeline stops at:
/// scores (masked pairs are -inf), weights, or the output. In place of a pipeline it takes an
/// operand with stages, such as `k | rope`.
///
/// Throws Error, before anything is written, if a shape or a value is wrong. On a GPU, a wrong
/// value in a View is thrown by a later call, or by `check_faults`.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run(const Space& space, const Pipeline& pipeline, const Out& out) {
  detail::dispatch(space, pipeline, out, nullptr);
}

/// `run` with the caller's workspace, in place of the one that Heed keeps for the instance.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run(const Space& space, const Pipeline& pipeline, const Out& out, Workspace& workspace) {
  detail::dispatch(space, pipeline, out, &workspace);
}

/// `run` on the default instance of `out`'s execution space.
template <class Pipeline, class Out>
void run(const Pipeline& pipeline, const Out& out) {
  detail::dispatch(detail::default_instance<Out>(), pipeline, out, nullptr);
}

/// `run` on the default instance of `out`'s execution space, with the caller's workspace.
template <class Pipeline, class Out>
void run(const Pipeline& pipeline, const Out& out, Workspace& workspace) {
  detail::dispatch(detail::default_instance<Out>(), pipeline, out, &workspace);
}

}  // namespace heed
