#pragma once

// The one way in which a kernel starts on a host space. It is a RangePolicy, which covers its range
// however many threads OpenMP grants. A host TeamPolicy loses the teams of threads that never come,
// and is left broken if its scratch cannot be allocated.

#include <Kokkos_Core.hpp>
#include <concepts>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/capture.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// Whether this process was forked from one that had started Kokkos, whose threads it lacks.
bool is_forked_child();

/// False where Kokkos would abort or hang: in a forked child, and in an OpenMP region, unless that
/// is the outer level of two and `space` is a partition.
template <class Space>
bool can_start_threads([[maybe_unused]] const Space& space) {
#if defined(KOKKOS_ENABLE_OPENMP)
  if constexpr (std::same_as<Space, Kokkos::OpenMP>) {
    const int level = omp_get_level();
    if (level > 1 || (level == 1 && (omp_get_max_active_levels() < 2 || space == Space())))
      return false;
  }
#endif
  return !is_forked_child();
}

/// Enqueues `functor(i)` for each i below `count`. If a host space cannot start its threads, the
/// calling thread does all of it. `PolicyTraits` go to the RangePolicy.
template <class... PolicyTraits, class Space, class Functor>
void for_each_index(const std::string& label, const Space& space, std::int64_t count,
                    const Functor& functor) {
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>, PolicyTraits...>;
  if constexpr (!is_host_space<Space>) {
    launch_capturable(label, Policy(space, 0, count), functor);
  } else if (can_start_threads(space)) {
    Kokkos::parallel_for(label, Policy(space, 0, count), functor);
  } else {
    for (std::int64_t i = 0; i < count; ++i) functor(i);
  }
}

}  // namespace heed::detail
