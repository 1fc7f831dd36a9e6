#pragma once

#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/run.hpp"
#include "heed/schedule/teams.hpp"

namespace heed {
namespace detail {

/// A team writes one row of Q into K. Lengths and pages that were not checked may leave it no
/// place.
template <class Real>
struct AppendRows {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t row = index % problem.queries();
    const std::int64_t head = index / problem.queries() % problem.heads();
    const std::int64_t batch = problem.item_with(index / problem.queries() / problem.heads(), row);
    const Stored cache = problem.stored(Side::keys);
    const Range added = problem.item(batch).queries;
    const std::int64_t length = problem.key_lengths.get(batch, cache.rows());
    if (!added.contains(row) || length > cache.rows() || length < added.end - row) return;
    const std::int64_t key = length - (added.end - row);
    const RowSlot slot = cache.slot(batch, key);
    const Array& pages = cache.storage.pages;
    if (pages.given() && pages.integer(key / cache.entries.extent[2], batch) != slot.block) return;

    const auto features = Kokkos::TeamVectorRange(team, problem.q.extent[3]);
    const auto entry = [&](std::int64_t f) { return problem.q.real<Real>(batch, head, row, f); };
    if (!cache.storage.scales.given()) {
      Kokkos::parallel_for(features, [&](std::int64_t f) {
        cache.entries.set_real(slot.block, head, slot.row, f, entry(f));
      });
      return;
    }
    constexpr Real most = 127;
    Real size = 0;
    Kokkos::parallel_reduce(
        features,
        [&](std::int64_t f, Real& so_far) {
          so_far = greater(so_far, is_nan(entry(f)) ? highest<Real> : magnitude(entry(f)));
        },
        Kokkos::Max<Real>(size));
    Kokkos::single(Kokkos::PerTeam(team), [&] {
      cache.storage.scales.set_real(0, slot.block, head, slot.row, greater(size, Real{0}) / most);
    });
    team.team_barrier();
    const Real scale = cache.scale<Real>(slot, head);  // as it was rounded
    Kokkos::parallel_for(features, [&](std::int64_t f) {
      const Real steps = std::rint(entry(f) / scale);
      *static_cast<std::int8_t*>(cache.entries.at(slot.block, head, slot.row, f)) =
          static_cast<std::int8_t>(is_nan(steps) ? 0 : lesser(greater(steps, -most), most));
    });
  }

  Problem problem;
  std::int64_t first_task = 0;
};

/// The new rows stand as Q, and the cache as K, so that they have the positions of its last keys.
inline Problem appending(const Array& rows, const Stored& cache, const Array& lengths,
                         const Array& starts) {
  Problem problem;
  problem.q = rows;
  problem.k = cache.entries;
  problem.storage[static_cast<int>(Side::keys)] = cache.storage;
  problem.stop = Stop::operand;
  apply_setter(problem, Setter::cache_lengths, 0, lengths);
  apply_setter(problem, Setter::ragged, 0, starts);
  return problem;
}

template <class Real, class BackEnd, class Steps>
void append_rows(const BackEnd& back_end, Problem problem, [[maybe_unused]] const Steps& steps,
                 [[maybe_unused]] WorkspaceLease& lease) {
  static const std::string label = "heed::append";
  if (problem.q.size() == 0) return;
  if constexpr (has_steps<Steps>) {
    problem.out =
        packed_array(lease.take<Real>(back_end.space, problem.q.size()), problem.q.extent);
    back_end.template transform<Real>(problem, steps);
    problem.q = problem.out;
  }
  using Space = std::remove_cvref_t<decltype(back_end.space)>;
  launch_teams(
      label, AppendRows<Real>{problem}, problem.q.size() / problem.q.extent[3], [&](int teams) {
        return Kokkos::TeamPolicy<Space>(back_end.space, teams, 1, is_host_space<Space> ? 1 : 32);
      });
}

/// The rows for one cache.
template <class View, class Stages, class Offset, class Target>
struct Appended {
  using Real = AccumulatorOf<ElementOf<View>>;

  Problem describe(const Array& lengths, const Array& starts) const {
    Problem of_cache;
    describe_operand(of_cache, Side::keys, cache);
    Problem problem = appending(array_of(rows), of_cache.stored(Side::keys), lengths, starts);
    Setting<Setter::key_offset, Offset>{rows.first_position}.describe(problem);
    return problem;
  }

  template <class BackEnd>
  void write(const BackEnd& back_end, const Problem& problem, WorkspaceLease& lease) const {
    append_rows<Real>(back_end, problem, rows.stages.template lower<Real>(problem.q.extent[3]),
                      lease);
  }

  Staged<View, Stages, Offset> rows;
  const Target& cache;
};

template <class View, class Stages, class Offset, class Target>
auto appended(const Staged<View, Stages, Offset>& rows, const Target& cache) {
  return Appended<View, Stages, Offset, Target>{rows, cache};
}

template <AnyView View, class Target>
auto appended(const View& rows, const Target& cache) {
  return appended(rows | NoStage{}, cache);
}

template <class T>
concept NewRows = FloatingView<T, 4> || (is_staged<T> && FloatingView<decltype(T::view), 4>);

template <class T>
concept WritableCache = !is_staged<T> && CacheOperand<T, 4> && Writable<ViewIn<T>> &&
                        (!is_quantized<T> || Writable<decltype(T::scales)>);

template <class T>
concept OptionalStarts = std::same_as<T, Absent> || IntegerView<T, 1>;

template <class Space, class... Parts>
void append_parts(const Space& space, const Array& lengths, const Array& starts,
                  const Parts&... parts) {
  using BackEnd = BackEndOf<Space>;
  const Problem problems[] = {parts.describe(lengths, starts)...};
  check_append(problems, BackEnd::reads_views);
  const Problem* problem = problems;
  (parts.rows.stages.check({*problem++, Side::queries, BackEnd::reads_views}), ...);
  WorkspaceLease lease(nullptr);
  problem = problems;
  (parts.write(BackEnd{space}, *problem++, lease), ...);
}

template <class Space, bool Sound, class... Arguments>
constexpr bool may_append() {
  static_assert(Sound,
                "heed: append takes new k and v, then a writable cache for each, cache_lengths, "
                "and for a ragged batch its starts.");
  expect_reach<!Sound || (reaches<Space, Arguments> && ...)>();
  return Sound && (reaches<Space, Arguments> && ...);
}

}  // namespace detail

/// Enqueues the writing of new keys and values, (batch, head, row, feature), into their caches:
/// Views, Paged or Quantized. `cache_lengths` counts them already, so they become each item's last
/// rows, and stages such as `k | rope` see those positions. `starts` makes the new rows ragged, as
/// it does the queries of Scores.
///
/// Throws Error, before anything is written, if a shape or a value is wrong.
template <detail::ExecutionSpace Space, class K, class V, class KeyCache, class ValueCache,
          class Lengths, class Starts = detail::Absent>
void append([[maybe_unused]] const Space& space, [[maybe_unused]] const K& k,
            [[maybe_unused]] const V& v, [[maybe_unused]] const KeyCache& k_cache,
            [[maybe_unused]] const ValueCache& v_cache,
            [[maybe_unused]] const Lengths& cache_lengths,
            [[maybe_unused]] const Starts& starts = {}) {
  using namespace detail;
  constexpr bool sound = NewRows<K> && NewRows<V> && WritableCache<KeyCache> &&
                         WritableCache<ValueCache> && IntegerView<Lengths, 1> &&
                         OptionalStarts<Starts>;
  if constexpr (may_append<Space, sound, K, V, KeyCache, ValueCache, Lengths, Starts>()) {
    append_parts(space, detail::array_of(cache_lengths), detail::array_of(starts),
                 appended(k, k_cache), appended(v, v_cache));
  }
}

/// The same for one cache, as that of latent attention, whose V is a part of its K.
template <detail::ExecutionSpace Space, class K, class KeyCache, class Lengths,
          class Starts = detail::Absent>
void append([[maybe_unused]] const Space& space, [[maybe_unused]] const K& k,
            [[maybe_unused]] const KeyCache& cache, [[maybe_unused]] const Lengths& cache_lengths,
            [[maybe_unused]] const Starts& starts = {}) {
  using namespace detail;
  constexpr bool sound =
      NewRows<K> && WritableCache<KeyCache> && IntegerView<Lengths, 1> && OptionalStarts<Starts>;
  if constexpr (may_append<Space, sound, K, KeyCache, Lengths, Starts>()) {
    append_parts(space, detail::array_of(cache_lengths), detail::array_of(starts),
                 appended(k, cache));
  }
}

/// Either, on the default instance of the execution space of `k`.
template <detail::NewRows K, class... Others>
void append(const K& k, const Others&... others) {
  heed::append(detail::default_instance<std::remove_cvref_t<decltype(detail::bare(k))>>(), k,
               others...);
}

}  // namespace heed
