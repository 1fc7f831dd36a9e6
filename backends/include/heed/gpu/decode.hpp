#pragma once

// Decoding is the kernel of attention.hpp in small teams. Their rows are the stacked queries of the
// heads that share K and V, and each has one split of the keys. A second kernel joins their parts.

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "heed/gpu/attention.hpp"
#include "heed/gpu/task.hpp"
#include "heed/schedule/decode.hpp"
#include "heed/schedule/join_parts.hpp"

namespace heed::detail::gpu {

/// How a head of K and V is cut up. A slot is the parts of one chunk of its rows with one split.
/// The host cannot read lengths, so each head of each item has as many as any could need.
class DecodeSlots {
 public:
  DecodeSlots(const Problem& problem, int team_rows) : team_rows_(team_rows) {
    const std::int64_t stack =
        problem.heads() / problem.kv_heads() * lesser(problem.queries(), most_decoded_queries);
    rows_ = lesser(stack, team_rows_);
    count_ = most_splits(problem.keys(), least_split, divide_up(stack, team_rows));
  }

  HEED_DETAIL_FUNCTION std::int64_t count() const { return count_; }
  HEED_DETAIL_FUNCTION std::int64_t rows() const { return rows_; }

  HEED_DETAIL_FUNCTION std::int64_t split_keys(const Region& item) const {
    return split_length(item.keys.size(), least_split,
                        greater<std::int64_t>(divide_up(stack_of(item), team_rows_), 1));
  }
  HEED_DETAIL_FUNCTION std::int64_t splits(const Region& item) const {
    return greater<std::int64_t>(divide_up(item.keys.size(), split_keys(item)), 1);
  }

  /// It has no rows if the slot is not in use.
  HEED_DETAIL_FUNCTION Task task(const Problem& problem, std::int64_t index) const {
    const std::int64_t slot = index % count_;
    Region pairs = clamped_item(problem, index / count_ / problem.kv_heads(), 0);
    if (!is_decoded(problem, pairs)) return {pairs, 0};
    const std::int64_t split = slot % splits(pairs);
    const std::int64_t first_row = slot / splits(pairs) * team_rows_;
    const std::int64_t first_key = pairs.keys.begin + split * split_keys(pairs);
    const std::int64_t first_head = index / count_ % problem.kv_heads() * pairs.heads_per_kv_head;
    pairs.keys = Range{first_key, first_key + split_keys(pairs)}.within(pairs.keys);
    pairs.heads = {first_head, first_head + pairs.heads_per_kv_head};
    return {pairs,
            static_cast<int>(clamped<std::int64_t>(stack_of(pairs) - first_row, 0, team_rows_)),
            static_cast<int>(first_row), static_cast<int>(slot * rows_), split == 0};
  }

  /// The first of the parts of a row of the stack. The others are `rows()` apart.
  HEED_DETAIL_FUNCTION std::int64_t first_part(const Region& item, std::int64_t row) const {
    return row / team_rows_ * splits(item) * rows_ + row % team_rows_;
  }

 private:
  static constexpr std::int64_t least_split = 256;

  HEED_DETAIL_FUNCTION static std::int64_t stack_of(const Region& item) {
    return item.heads_per_kv_head * item.queries.size();
  }

  std::int64_t team_rows_;
  std::int64_t rows_;
  std::int64_t count_;
};

/// What a launch runs for each slot. The problem writes parts.
template <class Form, class Fused, class Kind>
struct DecodeTeam {
  HEED_DETAIL_KERNEL void operator()(typename Form::machine_type& machine,
                                     std::int64_t index) const {
    const Task task = uniform(machine, slots.task(problem, index));
    if (task.rows > 0) Attention<Form, Fused, Kind>::run(machine, problem, fused, task);
  }

  Problem problem;
  Fused fused;
  DecodeSlots slots;
};

/// A team takes one of the first rows of a head, in use or not.
template <class Real>
struct JoinDecoded {
  KOKKOS_FUNCTION std::int64_t rows() const {
    return lesser(problem.queries(), std::int64_t{most_decoded_queries});
  }

  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t query = index % rows();
    const std::int64_t head = index / rows() % problem.heads();
    const std::int64_t batch = index / rows() / problem.heads();
    const Region item = problem.item(batch);
    const Range all = problem.rows_of(batch);
    if (!is_decoded(problem, item) || query >= all.size()) return;
    const bool in_use = query < item.queries.size();
    const std::int64_t row =
        in_use ? slots.first_part(item, head % item.heads_per_kv_head * item.queries.size() + query)
               : 0;
    const Parts<Real> of_row(
        problem, static_cast<const Real*>(parts.at(batch, head / item.heads_per_kv_head, row, 0)),
        in_use ? slots.splits(item) : 0, slots.rows() * parts.stride[2]);
    join_parts(team, of_row, problem, batch, head, all.begin + query);
  }

  Problem problem;
  DecodeSlots slots;
  Array parts;
  std::int64_t first_task = 0;
};

/// Whether some item may be decoded, as far as the host can tell.
inline bool needs_decode_kernel(const Problem& problem) {
  if (problem.query_batches() * problem.heads() * problem.queries() == 0) return false;
  if (problem.is_ragged() || problem.query_lengths.values.given()) return true;
  return is_decoded(
      problem,
      {.batches = {}, .heads = {}, .queries = {0, problem.queries()}, .keys = {0, problem.keys()}});
}

inline bool needs_prompt_kernel(const Problem& problem) {
  if (!may_decode(problem)) return true;
  return problem.varies_by_item() ? problem.queries() > few_queries
                                  : !is_decoded(problem, problem.item(0));
}

}  // namespace heed::detail::gpu
