#pragma once

#include <iostream>

#include "heed/detail/reference/explain/entry.hpp"
#include "heed/dsl/error.hpp"

namespace heed {

/// Prints what `run` would make of a pipeline on `space`: the fused formula and mask, what is
/// hoisted, the kernel and its tiles, how many of those the mask skips, and why anything is slow.
/// The words are for people, and may change. It allocates and fences, and throws as `run` does.
template <detail::ExecutionSpace Space, class Pipeline>
void explain([[maybe_unused]] const Space& space, [[maybe_unused]] const Pipeline& pipeline,
             [[maybe_unused]] std::ostream& to = std::cout) {
  if constexpr (detail::is_runnable<Space, Pipeline>()) {
    detail::write_explanation(
        detail::explanation_of(detail::BackEndOf<Space>{space}, detail::as_runnable(pipeline)), to);
  }
}

/// `explain` on the default instance of the first operand's execution space.
template <class Pipeline>
void explain(const Pipeline& pipeline, std::ostream& to = std::cout) {
  heed::explain(detail::default_instance<detail::FirstView<Pipeline>>(), pipeline, to);
}

}  // namespace heed
