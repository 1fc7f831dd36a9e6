#pragma once

// Votes among all the threads of a team, through words of scratch.

#include <cstdint>

#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"

namespace heed::detail::gpu {

/// Clears votes 0 to 3. A barrier must come between this and their use.
template <class Mma>
HEED_DETAIL_KERNEL void clear_team_votes(typename Mma::arch_type& arch) {
  if (arch.warp() == 0 && arch.lane() == 0) arch.store(ScratchLayout<Mma>::control, Chunk{});
}

template <class Mma>
HEED_DETAIL_KERNEL bool any_in_team(typename Mma::arch_type& arch, bool condition, int number) {
  const Address vote = ScratchLayout<Mma>::control + 4 * number;
  if (condition) arch.store(vote, std::uint32_t{1});
  arch.barrier();
  return arch.template load<std::uint32_t>(vote) != 0;
}

}  // namespace heed::detail::gpu
