#pragma once

// An operand's steps, on rows that have arrived in scratch.

#include "heed/dsl/steps.hpp"
#include "heed/gpu/config.hpp"

namespace heed::detail::gpu {

template <class Form>
struct ScratchEntries {
  using T = typename Form::Element;
  using Real = typename Form::Real;

  HEED_DETAIL_KERNEL Real get(int feature) const {
    return static_cast<Real>(machine.template load<T>(at(feature)));
  }
  HEED_DETAIL_KERNEL void set(int feature, Real x) const {
    machine.store(at(feature), static_cast<T>(x));
  }
  HEED_DETAIL_KERNEL Address at(int feature) const {
    return tile + Form::place(row, feature * static_cast<int>(sizeof(T)));
  }

  typename Form::machine_type& machine;
  Address tile;
  int row;
};

/// All the team's threads call this, after a barrier, and each step ends with another. A thread
/// keeps to its groups, and goes down the rows.
template <class Form, class Steps>
HEED_DETAIL_KERNEL void apply_steps(typename Form::machine_type& machine, const Steps& steps,
                                    const Tokens& tokens, Address first_row) {
  for_each_step(steps, [&](const auto& step) {
    constexpr int threads = Form::warps * Form::lanes;
    constexpr int across = 32;
    const int thread = opaque(machine.warp() * Form::lanes + machine.lane());
    HEED_DETAIL_ROLLED
    for (int group = thread % across; group < step.groups(); group += across) {
      const auto of_group = step.of_group(group);
      HEED_DETAIL_ROLLED
      for (int row = thread / across; row < tokens.rows.size(); row += threads / across) {
        step.apply(ScratchEntries<Form>{machine, first_row, row}, group, of_group,
                   step.of_token(tokens, tokens.rows.begin + row));
      }
    }
    machine.barrier();
  });
}

}  // namespace heed::detail::gpu
