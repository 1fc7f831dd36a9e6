#pragma once

// The rows of Q of a forward kernel, with their transform done in scratch.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/task.hpp"

namespace heed::detail::gpu {

/// A row of a QueryTile, as a transform sees it.
template <class Mma>
struct EntriesInScratch {
  using T = typename Mma::Element;
  using Real = typename Mma::Real;

  // A transform is also host code, so it can call only functions that are declared for both sides.
  HEED_DETAIL_FOR_EITHER_SIDE
  HEED_DETAIL_FUNCTION Real get(int feature) const {
    return static_cast<Real>(arch.template load<T>(tile + Mma::QueryTile::offset(row, feature)));
  }
  HEED_DETAIL_FOR_EITHER_SIDE
  HEED_DETAIL_FUNCTION void set(int feature, Real x) const {
    arch.store(tile + Mma::QueryTile::offset(row, feature), static_cast<T>(x));
  }

  typename Mma::arch_type& arch;
  Address tile;
  int row;
};

/// The rows of `queries_of` that a task uses.
template <class Mma>
HEED_DETAIL_KERNEL Range own_rows(const Task& task) {
  return Mma::role == Role::decode ? Range{task.first_row, task.first_row + task.rows}
                                   : task.pairs.queries;
}

/// The token in one of those rows. Decode stacks them by item, then by head, and then by query.
template <class Mma>
HEED_DETAIL_KERNEL Token query_token(const Task& task, int row) {
  Tokens tokens = tokens_of(task.pairs, Side::queries);
  if constexpr (Mma::role == Role::decode) {
    const auto queries = static_cast<int>(tokens.rows.size());
    const auto heads = static_cast<int>(task.pairs.heads.size());
    tokens.batch += row / queries / heads;
    return token_of(tokens, task.pairs.heads.begin + row / queries % heads,
                    tokens.rows.begin + row % queries);
  } else {
    return token_of(tokens, task.pairs.heads.begin, row);
  }
}

/// Applies one transform to the warp's rows of Q, which start at `first_row` of `tile`.
template <class Mma, class Transform>
HEED_DETAIL_KERNEL void transform_queries(typename Mma::arch_type& arch, const Transform& transform,
                                          const Task& task, Address tile, int first_row) {
  const Range all = own_rows<Mma>(task);
  const auto first = static_cast<int>(all.begin) + arch.warp() * Mma::warp_rows;
  const int rows = min(static_cast<int>(all.end) - first, int{Mma::warp_rows});
  HEED_DETAIL_ROLLED
  for (int group = opaque(arch.lane()); group < transform.groups() && rows > 0;
       group += Mma::lanes) {
    const auto of_group = transform.of_group(group);
    HEED_DETAIL_UNROLL_BY(4)  // so that the latencies of several rows overlap
    for (int n = 0; n < rows; ++n) {
      transform.apply(EntriesInScratch<Mma>{arch, tile, first_row + n}, group, of_group,
                      transform.of_token(query_token<Mma>(task, first + n)));
    }
  }
}

/// Every thread of a team calls this. No other thread may be using `buffer`.
template <class Mma, class Transform>
HEED_DETAIL_KERNEL void load_queries(typename Mma::arch_type& arch, const Problem& problem,
                                     [[maybe_unused]] const Transform& transform, const Task& task,
                                     Address buffer, typename Mma::Queries& loaded) {
  load_rows<Mma>(arch, queries_of<Mma>(arch, problem, task.pairs), own_rows<Mma>(task),
                 Mma::keeps_queries_in_scratch ? ScratchLayout<Mma>::queries : buffer, loaded,
                 [&]([[maybe_unused]] Address tile, [[maybe_unused]] int row) {
                   if constexpr (has_transforms<Transform>) {
                     if (row >= 0) transform_queries<Mma>(arch, transform, task, tile, row);
                   }
                   return has_transforms<Transform>;
                 });
}

}  // namespace heed::detail::gpu
