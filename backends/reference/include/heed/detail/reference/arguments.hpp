#pragma once

// How `explain`, `draw` and `verify`, which take no output, check their argument and find its
// execution space.

#include <Kokkos_Core.hpp>
#include <type_traits>

#include "heed/detail/reference/dense/run.hpp"

namespace heed::detail {

/// The type of the View of Q, of the given scores, or of a lone operand. For an argument that `run`
/// refuses it is an arbitrary View, so that compilation reaches the static_assert that says why.
template <class Argument>
consteval auto first_view_of() {
  if constexpr (is_staged<Argument>) {
    return std::type_identity<decltype(Argument::view)>{};
  } else if constexpr (requires { requires PipelineOf<Argument>::first == StageKind::source; }) {
    return std::type_identity<typename FirstStage<PipelineOf<Argument>>::operand_type>{};
  } else {
    return std::type_identity<Tensor<float>>{};
  }
}

template <class Argument>
using FirstView = typename decltype(first_view_of<Argument>())::type;

/// An output that `run` would take.
template <class Space, class Argument>
using OutputFor = Tensor<ElementOf<FirstView<Argument>>, typename Space::memory_space>;

/// Whether `run` would take the argument. If not, the compilation stops with `run`'s own sentence.
template <class Space, class Argument>
consteval bool is_runnable() {
  constexpr Mistake mistake = first_mistake<Space, Argument, OutputFor<Space, Argument>, false>();
  if constexpr (mistake != Mistake::none) static_cast<void>(&explain_mistake<mistake>);
  return mistake == Mistake::none;
}

/// Wraps a single stage in a pipeline. A pipeline, or an operand with stages, is returned as it is.
template <class Argument>
auto as_runnable(const Argument& argument) {
  if constexpr (is_staged<Argument>) {
    return argument;
  } else {
    return pipeline_of(argument);
  }
}

/// The instance for work on the host: `space` itself if that is a host space.
template <class Space>
auto host_instance([[maybe_unused]] const Space& space) {
  if constexpr (is_host_space<Space>) {
    return space;
  } else {
    return Kokkos::DefaultHostExecutionSpace();
  }
}

}  // namespace heed::detail
