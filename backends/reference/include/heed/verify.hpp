#pragma once

// Checking a kernel against the reference. Verdict is declared in
// heed/detail/reference/verify/verification.hpp, which this includes.

#include "heed/detail/reference/verify/entry.hpp"
#include "heed/dsl/error.hpp"

namespace heed {

/// Runs a pipeline into an output of its own, and compares every element of that, and of any lse,
/// with the reference, allowing for what rounding can do to that element. It also tries every
/// look-up on every pair. It allocates and fences.
///
/// A wrong element or a look-up out of range makes the result false. For any other mistake it
/// throws Error, as `run` does.
template <detail::ExecutionSpace Space, class Pipeline>
Verdict verify(const Space& space, const Pipeline& pipeline) {
  return detail::verify_sample(space, pipeline, detail::all_pairs);
}

/// `verify` on the default instance of the first operand's execution space.
template <class Pipeline>
Verdict verify(const Pipeline& pipeline) {
  return heed::verify(detail::default_instance<detail::FirstView<Pipeline>>(), pipeline);
}

}  // namespace heed
