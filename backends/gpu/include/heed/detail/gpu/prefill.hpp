#pragma once

// The prefill kernel for teams that copy their own tiles: one team for each block of query rows of
// each head. Hopper's warp-specialised kernel is in sm90/prefill.hpp.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/forward_loop.hpp"

namespace heed::detail::gpu {

template <class Mma, class Fused, class Traits>
struct PrefillTeam {
  HEED_DETAIL_KERNEL void operator()(typename Mma::arch_type& arch, std::int64_t index) const {
    Forward<Mma, Fused, Traits>::run(
        arch, problem, fused, uniform(arch, task_of(problem, Mma::warps * Mma::warp_rows, index)));
  }

  Problem problem;
  Fused fused;
};

}  // namespace heed::detail::gpu
