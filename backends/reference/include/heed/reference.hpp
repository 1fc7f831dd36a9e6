#pragma once

#include "heed/detail/reference/dense/run.hpp"
#include "heed/dsl/error.hpp"

namespace heed {

/// Does what `run` does, slowly and plainly, to check a variant against: all arithmetic is in
/// double, with the C library's functions, and every pair is evaluated. `out` may have any
/// floating-point element type. It may allocate and fence, and throws as `run` does.
template <detail::ExecutionSpace Space, class Pipeline, class Out>
void run_reference([[maybe_unused]] const Space& space, [[maybe_unused]] const Pipeline& pipeline,
                   [[maybe_unused]] const Out& out) {
  constexpr auto mistake = detail::first_mistake<Space, Pipeline, Out, true>();
  if constexpr (mistake != detail::Mistake::none) {
    detail::explain_mistake<mistake>();
  } else if constexpr (detail::is_staged<Pipeline>) {
    detail::run_reference_on(space, pipeline, out);
  } else {
    detail::run_reference_on(space, detail::pipeline_of(pipeline), out);
  }
}

/// `run_reference` on the default instance of `out`'s execution space.
template <class Pipeline, class Out>
void run_reference(const Pipeline& pipeline, const Out& out) {
  run_reference(detail::default_instance<Out>(), pipeline, out);
}

}  // namespace heed
