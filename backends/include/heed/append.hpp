#pragma once

#include <type_traits>

#include "heed/detail/core/append/entry.hpp"
#include "heed/dsl/error.hpp"
#include "heed/dsl/stages/cache.hpp"
#include "heed/run.hpp"

namespace heed {

/// Enqueues the writing of new keys and values, (batch, head, row, feature), into their caches:
/// Views, Paged or Quantized. `cache_lengths` counts the new rows already, so they become each
/// sequence's last rows, and stages such as `k | rope` see those positions. `starts` makes the new
/// rows ragged, as it does the queries of Scores. A sequence of length 0 is idle, and its rows are
/// left out.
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
  constexpr bool has_valid_types = NewRows<K> && NewRows<V> && WritableCache<KeyCache> &&
                                   WritableCache<ValueCache> && IntegerView<Lengths, 1> &&
                                   OptionalStarts<Starts>;
  if constexpr (may_append<Space, has_valid_types, K, V, KeyCache, ValueCache, Lengths, Starts>()) {
    append_on(BackEndOf<Space>{space}, detail::array_of(cache_lengths), detail::array_of(starts),
              appended(k, k_cache), appended(v, v_cache));
  }
}

/// `append` to a single cache, as for latent attention, whose V is a part of its K.
template <detail::ExecutionSpace Space, class K, class KeyCache, class Lengths,
          class Starts = detail::Absent>
void append([[maybe_unused]] const Space& space, [[maybe_unused]] const K& k,
            [[maybe_unused]] const KeyCache& cache, [[maybe_unused]] const Lengths& cache_lengths,
            [[maybe_unused]] const Starts& starts = {}) {
  using namespace detail;
  constexpr bool has_valid_types =
      NewRows<K> && WritableCache<KeyCache> && IntegerView<Lengths, 1> && OptionalStarts<Starts>;
  if constexpr (may_append<Space, has_valid_types, K, KeyCache, Lengths, Starts>()) {
    append_on(BackEndOf<Space>{space}, detail::array_of(cache_lengths), detail::array_of(starts),
              appended(k, cache));
  }
}

/// Either form of `append`, on the default instance of the execution space of `k`.
template <detail::NewRows K, class... Others>
void append(const K& k, const Others&... others) {
  heed::append(detail::default_instance<std::remove_cvref_t<decltype(detail::bare(k))>>(), k,
               others...);
}

}  // namespace heed
