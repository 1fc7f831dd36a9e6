#pragma once

// `append`, on any back end.

#include <tuple>

#include "heed/detail/core/append/rows.hpp"
#include "heed/detail/core/checks/operand_use.hpp"
#include "heed/detail/core/describe.hpp"

namespace heed::detail {

/// The new rows for one cache, as the user passed them.
template <class View, class Stages, class Offset, class Target>
struct Appended {
  using Real = AccumulatorOf<ElementOf<View>>;

  AppendJob job(Side side, const Array& lengths, const Array& starts) const {
    AppendJob made(side, array_of(rows), {array_of(cache), storage_of(cache)}, lengths, starts);
    apply_setting(made, Setting<Setter::key_offset, Offset>{rows.first_position});
    return made;
  }

  template <class BackEnd>
  auto prepare(const BackEnd& back_end, const AppendJob& job, WorkspaceLease& lease) const {
    return prepare_append<Real>(back_end, job, rows.stages.template lower<Real>(job.rows.extent[3]),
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
concept WritableCache =
    !is_staged<T> && CacheOperand<T, 4> && Writable<ViewIn<T>> &&
    (!is_quantized<T> || FixedScales<decltype(T::scales)> || Writable<decltype(T::scales)>);

template <class T>
concept OptionalStarts = std::same_as<T, Absent> || IntegerView<T, 1>;

/// Takes an Appended for K, and perhaps one for V. It writes neither until both have passed.
template <class BackEnd, class... Caches>
void append_on(const BackEnd& back_end, const Array& lengths, const Array& starts,
               const Caches&... caches) {
  auto describe = [&, n = 0](const auto& cache) mutable {
    return cache.job(n++ == 0 ? Side::keys : Side::values, lengths, starts);
  };
  const AppendJob jobs[] = {describe(caches)...};
  check_append(jobs, BackEnd::reads_views);
  const AppendJob* job = jobs;
  (check_operand_stages(*job++, BackEnd::reads_views, caches.rows.stages), ...);

  WorkspaceLease lease(nullptr);
  if constexpr (!BackEnd::reads_views) lease.throw_earlier_fault(back_end.space);
  auto prepare = [&, n = 0](const auto& cache) mutable {
    return cache.prepare(back_end, jobs[n++], lease);
  };
  std::apply([&](const auto&... rows) { (write_cache(back_end.space, rows), ...); },
             std::tuple{prepare(caches)...});
}

template <class Space, bool Sound, class... Arguments>
constexpr bool may_append() {
  static_assert(Sound,
                "heed: append takes new k and v, then a writable cache for each, cache_lengths, "
                "and for a ragged batch its starts.");
  expect_reach<!Sound || (reaches<Space, Arguments> && ...)>();
  return Sound && (reaches<Space, Arguments> && ...);
}

}  // namespace heed::detail
