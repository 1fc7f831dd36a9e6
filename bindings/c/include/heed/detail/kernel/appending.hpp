#pragma once

#include <span>

#include "heed/append.hpp"
#include "heed/detail/kernel/binding.hpp"
#include "heed/detail/kernel/runtime.hpp"

namespace heed::detail::exported {

/// Writes new_k and any new_v into the caches, through the pipeline's own stages on K and V. All
/// the checks of the attention that follows are made first, so a refused call writes nothing.
template <class Piped, class Out>
void append_new_rows(const Space& space, const Piped& pipeline, const Out& out,
                     const BoundCall& call, const WorkspaceSource& workspace) {
  using Real = AccumulatorOf<ElementIn<Piped>>;
  constexpr bool readable = is_host_space<Space>;
  const auto fused = fuse<Real>(pipeline);
  const Problem problem = checked_problem<readable>(pipeline, fused, out);
  const auto job = [&](Side side, Builtin rows) {
    AppendJob made(side, call[rows].array, problem.stored(side), problem.key_lengths.values,
                   problem.query_starts);
    made.key_offsets = problem.key_offsets;
    made.query_lengths = problem.query_lengths;
    return made;
  };
  const AppendJob jobs[] = {job(Side::keys, Builtin::new_k), job(Side::values, Builtin::new_v)};
  const bool has_values = call[Builtin::new_v].is_present;
  check_append(std::span(jobs, has_values ? 2 : 1), readable);
  check_operand_stages(jobs[0], readable, stages_of(hana::front(pipeline.stages).keys()));
  if (has_values) check_operand_stages(jobs[1], readable, stages_of(hana::back(pipeline.stages).v));
  WorkspaceLease lease(workspace);
  const BackEndOf<Space> back_end{space};
  const auto keys = prepare_append<Real>(back_end, jobs[0], fused.transforms.keys, lease);
  if (has_values) {
    write_cache(space, prepare_append<Real>(back_end, jobs[1], fused.transforms.values, lease));
  }
  write_cache(space, keys);
}

}  // namespace heed::detail::exported
