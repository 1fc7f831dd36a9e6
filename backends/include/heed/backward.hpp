#pragma once

#include "heed/detail/core/backward/entry.hpp"
#include "heed/dsl/error.hpp"
#include "heed/dsl/with_grad.hpp"
#include "heed/run.hpp"
#include "heed/workspace.hpp"

namespace heed {

/// Enqueues the backward pass of a pipeline. It overwrites the gradient of each operand and table
/// that came through `with_grad`; a gradient that is named twice gets the sum. `out` and the
/// pipeline's lse hold what `run` wrote, `d_out` is the gradient of `out`, and the optional `d_lse`
/// is the gradient of lse.
///
/// Throws Error, before anything is written, if a shape or a value is wrong.
template <detail::ExecutionSpace Space, class Pipeline, class Out, class DOut,
          class DLse = detail::Absent>
void backward(const Space& space, const Pipeline& pipeline, const Out& out, const DOut& d_out,
              const DLse& d_lse = {}) {
  detail::dispatch_backward(space, pipeline, out, d_out, d_lse, nullptr);
}

/// `backward` with the caller's workspace, in place of the one that Heed keeps for the instance.
template <detail::ExecutionSpace Space, class Pipeline, class Out, class DOut>
void backward(const Space& space, const Pipeline& pipeline, const Out& out, const DOut& d_out,
              Workspace& workspace) {
  detail::dispatch_backward(space, pipeline, out, d_out, detail::Absent{}, &workspace);
}

/// `backward` with a gradient of lse and the caller's workspace.
template <detail::ExecutionSpace Space, class Pipeline, class Out, class DOut, class DLse>
void backward(const Space& space, const Pipeline& pipeline, const Out& out, const DOut& d_out,
              const DLse& d_lse, Workspace& workspace) {
  detail::dispatch_backward(space, pipeline, out, d_out, d_lse, &workspace);
}

/// Any form of `backward`, on the default instance of `out`'s execution space.
template <class Pipeline, class Out, class... Others>
  requires(!detail::ExecutionSpace<Pipeline>)
void backward(const Pipeline& pipeline, const Out& out,
              Others&&... others) {  // NOLINT(cppcoreguidelines-missing-std-forward): none is moved
  heed::backward(detail::default_instance<Out>(), pipeline, out, others...);
}

}  // namespace heed
