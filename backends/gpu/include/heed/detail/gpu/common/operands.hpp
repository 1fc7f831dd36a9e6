#pragma once

// Which copy brings each operand into scratch.

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/slot_copy.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_copy.hpp"

namespace heed::detail::gpu {

template <class Form, class Traits>
using CacheCopy = std::conditional_t<Traits::caching == Caching::plain, TileCopy<Form>,
                                     SlotCopy<Form, CacheRows>>;

/// For the head of K or V that a region's heads read.
template <class Form, class Traits, Side Of>
HEED_DETAIL_KERNEL CacheCopy<Form, Traits> cache_of(typename Form::machine_type& machine,
                                                    const Problem& problem, const Region& pairs) {
  if constexpr (Traits::caching == Caching::plain) {
    return {machine, {problem.operand(Of), pairs.batches.begin, kv_head_of(pairs)}};
  } else {
    return {machine,
            {problem.stored(Of), static_cast<int>(pairs.batches.begin),
             static_cast<int>(kv_head_of(pairs))}};
  }
}

template <class Form>
HEED_DETAIL_KERNEL auto queries_of(typename Form::machine_type& machine, const Problem& problem,
                                   const Task& task) {
  const Region& pairs = task.pairs;
  if constexpr (Form::role == Role::decode) {
    return SlotCopy<Form, StackedRows>(
        machine, {problem.stored(Side::queries), static_cast<int>(pairs.batches.begin),
                  static_cast<int>(pairs.heads.begin), static_cast<int>(pairs.queries.begin),
                  static_cast<int>(pairs.queries.size())});
  } else {
    return TileCopy<Form>(machine, {problem.q, pairs.batches.begin, pairs.heads.begin});
  }
}

/// Those of `queries_of` that a task uses.
template <class Form>
HEED_DETAIL_KERNEL Range own_rows(const Task& task) {
  return Form::role == Role::decode ? Range{task.first_row, task.first_row + task.rows}
                                    : task.pairs.queries;
}

/// Starts to copy `Count` of some rows, from their `first`.
template <class Form, int Count, class Copy>
HEED_DETAIL_KERNEL void fetch_rows(Copy copy, Range rows, int first, Address to) {
  HEED_DETAIL_ROLLED
  for (int n = 0; n < Count;
       n += Form::tile_keys, first += Form::tile_keys, to += ScratchLayout<Form>::tile) {
    const int left = static_cast<int>(rows.size()) - first;
    copy.start(static_cast<int>(rows.begin) + (left > 0 ? first : 0), left, to);
    copy.finish(to);
  }
}

/// Passes a team's own rows through scratch into registers, as many at a time as its tiles hold.
template <class Form, class Copy>
HEED_DETAIL_KERNEL void load_rows(typename Form::machine_type& machine, const Copy& copy,
                                  Range rows, typename Form::Queries& registers) {
  constexpr int team_rows = Form::warps * Form::warp_rows;
  constexpr int room = 2 * Form::buffers * Form::tile_keys;
  constexpr int round_rows = team_rows < room ? team_rows : room;
  HEED_DETAIL_ROLLED
  for (int first = 0; first < rows.size(); first += round_rows) {
    fetch_rows<Form, round_rows>(copy, rows, first, 0);
    Form::await_copies(machine);
    machine.barrier();
    const int mine = machine.warp() * Form::warp_rows - first;
    if (0 <= mine && mine < round_rows) Form::load_queries(machine, mine * Form::pitch, registers);
    machine.barrier();
  }
}

}  // namespace heed::detail::gpu
