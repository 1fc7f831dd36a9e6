#pragma once

// Which copy brings each operand into scratch.

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/slot_copy.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_copy.hpp"

namespace heed::detail::gpu {

template <class Mma, class Traits>
using CacheCopy =
    std::conditional_t<Traits::caching == Caching::plain, TileCopy<Mma>, SlotCopy<Mma, CacheRows>>;

/// The copy for the head of K or V that a region's query heads read.
template <class Mma, class Traits, Side Of>
HEED_DETAIL_KERNEL CacheCopy<Mma, Traits> cache_of(typename Mma::arch_type& arch,
                                                   const Problem& problem, const Region& pairs) {
  if constexpr (Traits::caching == Caching::plain) {
    return {arch, {problem.operand(Of), pairs.batches.begin, kv_head_of(pairs)}};
  } else {
    return {arch,
            {problem.stored(Of), static_cast<int>(pairs.batches.begin),
             static_cast<int>(kv_head_of(pairs))}};
  }
}

template <class Mma>
HEED_DETAIL_KERNEL auto queries_of(typename Mma::arch_type& arch, const Problem& problem,
                                   const Task& task) {
  const Region& pairs = task.pairs;
  if constexpr (Mma::role == Role::decode) {
    return SlotCopy<Mma, StackedRows>(
        arch, {problem.stored(Side::queries), static_cast<int>(pairs.batches.begin),
               static_cast<int>(pairs.heads.begin), static_cast<int>(pairs.queries.begin),
               static_cast<int>(pairs.queries.size())});
  } else {
    return TileCopy<Mma>(arch, {problem.q, pairs.batches.begin, pairs.heads.begin});
  }
}

/// The rows of `queries_of` that a task uses.
template <class Mma>
HEED_DETAIL_KERNEL Range own_rows(const Task& task) {
  return Mma::role == Role::decode ? Range{task.first_row, task.first_row + task.rows}
                                   : task.pairs.queries;
}

/// Starts to copy `Count` of `rows` into scratch, beginning `first` rows into that range.
template <class Mma, int Count, class Copy>
HEED_DETAIL_KERNEL void fetch_rows(Copy copy, Range rows, int first, Address to) {
  HEED_DETAIL_ROLLED
  for (int n = 0; n < Count;
       n += Mma::tile_keys, first += Mma::tile_keys, to += ScratchLayout<Mma>::tile) {
    const int left = static_cast<int>(rows.size()) - first;
    copy.start(static_cast<int>(rows.begin) + (left > 0 ? first : 0), left, to);
    copy.finish(to);
  }
}

/// Loads a team's own rows into registers by way of scratch, as many at a time as the buffers hold.
template <class Mma, class Copy>
HEED_DETAIL_KERNEL void load_rows(typename Mma::arch_type& arch, const Copy& copy, Range rows,
                                  typename Mma::Queries& registers) {
  constexpr int team_rows = Mma::warps * Mma::warp_rows;
  constexpr int room = 2 * Mma::buffers * Mma::tile_keys;
  constexpr int round_rows = team_rows < room ? team_rows : room;
  HEED_DETAIL_ROLLED
  for (int first = 0; first < rows.size(); first += round_rows) {
    fetch_rows<Mma, round_rows>(copy, rows, first, 0);
    Mma::await_copies(arch);
    arch.barrier();
    const int mine = arch.warp() * Mma::warp_rows - first;
    if (0 <= mine && mine < round_rows) Mma::load_queries(arch, mine * Mma::pitch, registers);
    arch.barrier();
  }
}

}  // namespace heed::detail::gpu
