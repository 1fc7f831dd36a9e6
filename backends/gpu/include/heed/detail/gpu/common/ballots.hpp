#pragma once

// Votes of a whole team, in scratch.

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"

namespace heed::detail::gpu {

/// Ballots 0 to 3 are cleared by `open_ballots`, with a barrier between that and their use.
template <class Form>
HEED_DETAIL_KERNEL void open_ballots(typename Form::machine_type& machine) {
  if (machine.warp() == 0 && machine.lane() == 0)
    machine.store(ScratchLayout<Form>::control, Chunk{});
}

template <class Form>
HEED_DETAIL_KERNEL bool any_in_team(typename Form::machine_type& machine, bool condition,
                                    int ballot) {
  const Address vote = ScratchLayout<Form>::control + 4 * ballot;
  if (condition) machine.store(vote, std::uint32_t{1});
  machine.barrier();
  return machine.template load<std::uint32_t>(vote) != 0;
}

}  // namespace heed::detail::gpu
