#pragma once

// Which copy brings each operand into scratch, and the loading of a team's own rows.

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/row_sources.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_copy.hpp"

namespace heed::detail::gpu {

template <class Mma, class Layout>
using PlainCopy = TileCopy<Mma, Layout, PlainRows<typename Mma::Element>>;

template <class Mma, Side Of>
using TileOf = std::conditional_t<
    Of == Side::queries, typename Mma::QueryTile,
    std::conditional_t<Of == Side::keys, typename Mma::KeyTile, typename Mma::ValueTile>>;

template <class Mma, class Traits, Side Of>
using CacheCopy =
    TileCopy<Mma, TileOf<Mma, Of>,
             StreamedRows<Mma, std::conditional_t<Traits::caching == Caching::plain,
                                                  PlainRows<typename Mma::Element>, CacheRows>>>;

/// The copy for the head of K or V that a region's query heads read.
template <class Mma, class Traits, Side Of>
HEED_DETAIL_KERNEL CacheCopy<Mma, Traits, Of> cache_of(typename Mma::arch_type& arch,
                                                       const Problem& problem, const Region& pairs,
                                                       const Columns& columns = {}) {
  if constexpr (Traits::caching == Caching::plain) {
    const PlainRows<typename Mma::Element> rows{
        {problem.operand(Of), pairs.batches.begin, kv_head_of(pairs)}};
    return {arch, streamed<Mma>(rows, columns)};
  } else {
    const CacheRows rows{{problem.stored(Of), static_cast<int>(pairs.batches.begin),
                          static_cast<int>(kv_head_of(pairs))}};
    return {arch, streamed<Mma>(rows, columns)};
  }
}

template <class Mma>
HEED_DETAIL_KERNEL auto queries_of(typename Mma::arch_type& arch, const Problem& problem,
                                   const Region& pairs) {
  using Layout = typename Mma::QueryTile;
  if constexpr (Mma::role == Role::decode) {
    return TileCopy<Mma, Layout, StackedRows<typename Mma::Element>>(
        arch, {{problem.stored(Side::queries), static_cast<int>(pairs.batches.begin),
                static_cast<int>(pairs.heads.begin), static_cast<int>(pairs.heads.size()),
                static_cast<int>(pairs.queries.begin), static_cast<int>(pairs.queries.size())}});
  } else {
    return PlainCopy<Mma, Layout>(arch, {{problem.q, pairs.batches.begin, pairs.heads.begin}});
  }
}

/// Copies a tile, and waits for the thread's share of it.
template <class Mma, class Copy>
HEED_DETAIL_KERNEL void copy_and_wait(typename Mma::arch_type& arch, const Copy& copy,
                                      int first_row, int rows, Address tile) {
  copy.start_unstaged(first_row, rows, tile);
  Mma::await_copies(arch);
  copy.widen(tile);
}

/// Loads a team's own rows. They either stay in `tile`, or pass through it into registers,
/// as many at a time as it holds. `change(tile, row)` lets each warp alter its rows, which start at
/// that row of the tile, or are not in it if that is -1. It returns whether any warp may have.
template <class Mma, class Copy, class Change>
HEED_DETAIL_KERNEL void load_rows(typename Mma::arch_type& arch, const Copy& copy, Range rows,
                                  Address tile, typename Mma::Queries& loaded,
                                  const Change& change) {
  constexpr int round_rows = Mma::QueryTile::rows;
  const auto count = static_cast<int>(rows.size());
  int first = 0;
  HEED_DETAIL_ROLLED
  do {
    copy_and_wait<Mma>(arch, copy, static_cast<int>(rows.begin) + first, count - first, tile);
    arch.barrier();
    const int mine = arch.warp() * Mma::warp_rows - first;
    const bool has_mine = round_rows == team_rows<Mma> || (0 <= mine && mine < round_rows);
    if (change(tile, has_mine ? mine : -1)) arch.barrier();
    if (has_mine) Mma::load_queries(arch, tile, mine, loaded);
    if constexpr (!Mma::keeps_queries_in_scratch) arch.barrier();
    first += round_rows;
  } while (round_rows < team_rows<Mma> && first < count);
}

}  // namespace heed::detail::gpu
