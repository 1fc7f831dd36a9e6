#pragma once

// Asks each back end how it would cut up a problem.

#include <type_traits>

#include "heed/inspect/survey.hpp"
#include "heed/run.hpp"

namespace heed::detail {

template <class Real, class Space>
cpu::Choice choice_of(const cpu::BackEnd<Space>& back_end, const Problem& problem) {
  return cpu::Kernel<Real>(problem, {}, back_end.space.concurrency()).choice();
}

template <class Kind, int, class Space>
Tiling tiling_of(const cpu::BackEnd<Space>& back_end, const Problem& problem) {
  const cpu::Plan plan = choice_of<AccumulatorOf<typename Kind::Element>>(back_end, problem).plan;
  return {plan.block_rows, plan.tile_keys};
}

template <class Kind, int NamedWidth, class Space>
Tiling tiling_of(const gpu::BackEnd<Space>&, const Problem& problem) {
  Tiling tiling{1, greater<std::int64_t>(problem.keys(), 1), false};
  if constexpr (!Kind::elementwise) {
    gpu::with_form<gpu::HardwareOf<Space>, typename Kind::Element, NamedWidth>(
        problem, [&]<class Form>(std::type_identity<Form>) {
          tiling = {Form::warps * Form::warp_rows, Form::tile_keys};
        });
  }
  return tiling;
}

}  // namespace heed::detail
