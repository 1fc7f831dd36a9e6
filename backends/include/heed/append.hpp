#pragma once

#include <Kokkos_Core.hpp>
#include <tuple>
#include <type_traits>

#include "heed/run.hpp"
#include "heed/detail/core/append/rows.hpp"

namespace heed {
namespace detail {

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
  auto prepare(const BackEnd& back_end, const Problem& problem, Side side,
               WorkspaceLease& lease) const {
    return prepare_append<Real>(back_end, problem, side,
                                rows.stages.template lower<Real>(problem.q.extent[3]), lease);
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

template <class BackEnd, class... Parts>
void append_parts(const BackEnd& back_end, const Array& lengths, const Array& starts,
                  const Parts&... parts) {
  const Problem problems[] = {parts.describe(lengths, starts)...};
  check_append(problems, BackEnd::reads_views);
  const Problem* problem = problems;
  (parts.rows.stages.check({*problem++, Side::queries, BackEnd::reads_views}), ...);
  WorkspaceLease lease(nullptr);
  if constexpr (!BackEnd::reads_views) lease.throw_earlier_fault(back_end.space);
  auto prepare = [&, n = 0](const auto& part) mutable {
    const int own = n++;
    return part.prepare(back_end, problems[own], own == 0 ? Side::keys : Side::values, lease);
  };
  std::apply([&](const auto&... rows) { (write_cache(back_end.space, rows), ...); },
             std::tuple{prepare(parts)...});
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
/// it does the queries of Scores. An item of length 0 is idle, and its rows are left out.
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
    append_parts(BackEndOf<Space>{space}, detail::array_of(cache_lengths), detail::array_of(starts),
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
    append_parts(BackEndOf<Space>{space}, detail::array_of(cache_lengths), detail::array_of(starts),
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
