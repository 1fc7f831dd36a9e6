#pragma once

// Small kernels in which a team takes a row, or a few. On a GPU it is a Kokkos team whose lanes
// share the row's features, and on the host a lone thread.

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/core/launch/parallel_for.hpp"
#include "heed/detail/core/launch/teams.hpp"

namespace heed::detail {

/// The most scratch that such a team may ask for. On the host it lies on the thread's stack.
inline constexpr int max_row_scratch_bytes = 16 << 10;

/// A team of one host thread, with the members of Kokkos's that the kernels use.
struct LoneThread {
  KOKKOS_FUNCTION std::int64_t league_rank() const { return task; }
  KOKKOS_FUNCTION static int team_rank() { return 0; }
  KOKKOS_FUNCTION static int team_size() { return 1; }
  KOKKOS_FUNCTION static void team_barrier() {}

  std::int64_t task;
  void* scratch;
};

template <class Team>
inline constexpr bool is_lone_thread = std::is_same_v<Team, LoneThread>;

/// Each warp of a team calls `visit(n)` for each n below `count`. A lane always gets the same n.
template <class Team, class Visit>
KOKKOS_FUNCTION void across_lanes([[maybe_unused]] const Team& team, std::int64_t count,
                                  const Visit& visit) {
  if constexpr (is_lone_thread<Team>) {
    for (std::int64_t n = 0; n < count; ++n) visit(n);
  } else {
    Kokkos::parallel_for(Kokkos::ThreadVectorRange(team, count), visit);
  }
}

/// Gives all lanes the greatest of 0 and each `value(n)`.
template <class Real, class Team, class Value>
KOKKOS_FUNCTION Real max_across_lanes([[maybe_unused]] const Team& team, std::int64_t count,
                                      const Value& value) {
  Real found = 0;
  const auto take = [&](std::int64_t n, Real& so_far) { so_far = max(so_far, value(n)); };
  if constexpr (is_lone_thread<Team>) {
    for (std::int64_t n = 0; n < count; ++n) take(n, found);
  } else {
    Kokkos::parallel_reduce(Kokkos::ThreadVectorRange(team, count), take, Kokkos::Max<Real>(found));
  }
  return max(found, Real{0});
}

/// Gives all lanes the sum of each `value(n)`.
template <class Real, class Team, class Value>
KOKKOS_FUNCTION Real sum_across_lanes([[maybe_unused]] const Team& team, std::int64_t count,
                                      const Value& value) {
  Real sum = 0;
  const auto add = [&](std::int64_t n, Real& so_far) { so_far += value(n); };
  if constexpr (is_lone_thread<Team>) {
    for (std::int64_t n = 0; n < count; ++n) add(n, sum);
  } else {
    Kokkos::parallel_reduce(Kokkos::ThreadVectorRange(team, count), add, sum);
  }
  return sum;
}

template <class Team, class Action>
KOKKOS_FUNCTION void in_one_lane([[maybe_unused]] const Team& team, const Action& action) {
  if constexpr (is_lone_thread<Team>) {
    action();
  } else {
    Kokkos::single(Kokkos::PerTeam(team), action);
  }
}

template <class T, class Team>
KOKKOS_FUNCTION T* scratch_of(const Team& team, [[maybe_unused]] int bytes) {
  if constexpr (is_lone_thread<Team>) {
    return static_cast<T*>(team.scratch);
  } else {
    return static_cast<T*>(team.team_scratch(0).get_shmem_aligned(bytes, sizeof(T)));
  }
}

/// What a team has on a GPU.
struct RowTeamSize {
  int warps = 1;
  int scratch_bytes = 0;
};

/// Calls `functor(team)` for each task, whose number is `functor.first_task + team.league_rank()`.
template <class Space, class Functor>
void launch_row_teams(const std::string& label, const Space& space, const Functor& functor,
                      std::int64_t tasks, [[maybe_unused]] RowTeamSize size = {}) {
  if constexpr (is_host_space<Space>) {
    for_each_index(label, space, tasks, [&functor](std::int64_t task) {
      alignas(double) std::byte scratch[max_row_scratch_bytes];
      functor(LoneThread{task, scratch});
    });
  } else {
    constexpr int warp_lanes = 32;
    const int padding = size.scratch_bytes > 0 ? int{alignof(double)} : 0;
    launch_teams(label, functor, tasks, [&](int teams) {
      return Kokkos::TeamPolicy<Space>(space, teams, size.warps, warp_lanes)
          .set_scratch_size(0, Kokkos::PerTeam(size.scratch_bytes + padding));
    });
  }
}

}  // namespace heed::detail
