#pragma once

// The interpreters, on an expression as a user writes it.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/lower.hpp"
#include "heed/dsl/language.hpp"

namespace heed::test {

template <class Real = float, class Tree>
auto lowered(const Expression<Tree>& expression) {
  return detail::lower<Real>(detail::tree_of(expression));
}

/// The value at one query and key, in batch item 0 and head 0.
template <class Real = float, class Tree>
auto value_at(const Expression<Tree>& expression, std::int64_t query, std::int64_t key = 0,
              Real score = 0) {
  auto at = detail::Region{}.point<Real>(query, key);
  at.score = score;
  return detail::value_of(lowered<Real>(expression), at);
}

inline detail::Region region_of(detail::Range queries, detail::Range keys) {
  return {.batches = {0, 1}, .heads = {0, 1}, .queries = queries, .keys = keys};
}

template <class T>
bool holds(Interval<T> bounds, T value) {
  return detail::is_nan(value) ? bounds.irregular : bounds.contains(value);
}

}  // namespace heed::test
