#pragma once

// All the run-time checks of a call, in their order. `Readable` is as in checks.hpp.

#include <boost/hana/for_each.hpp>
#include <concepts>
#include <span>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/checks/lookups.hpp"
#include "heed/detail/core/checks/operand_use.hpp"
#include "heed/detail/core/describe.hpp"
#include "heed/detail/core/key_lists.hpp"
#include "heed/detail/dsl/fuse.hpp"
#include "heed/detail/dsl/tree/wrapping.hpp"
#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

/// Checks what depends on the expressions: their tables, their integers and their indices. Nothing
/// is refused for what a table on a device might hold.
template <bool Readable, class Piped, class Fused>
void check_formula(const CheckScope& scope, const Piped& pipeline, const Fused& fused) {
  using Real = typename Fused::Real;
  hana::for_each(pipeline.stages, [&]([[maybe_unused]] const auto& stage) {
    if constexpr (requires { stage.tree; }) {
      for_each_op(stage.tree, [&]<class Op>([[maybe_unused]] const Op& op) {
        if constexpr (is_lookup<Op>) check_table(scope, op.info);
        if constexpr (std::same_as<Op, Confine>) check_confined(scope, op);
      });
      const auto tree = as_seen_from_host<Readable>(lower<Real>(stage.tree), Contents::zeros);
      for_each_region(scope.batch, Readable, [&](const Region& region) {
        refuse_wrapping(stage.name, tree, region.box<Real>());
      });
    }
  });
  if constexpr (Readable && reads_list<typename Fused::mask_type>)
    for_each_listed(fused.mask, [&](const Listed& lists) { check_key_lists(scope.batch, lists); });
  if constexpr (has_table<typename Fused::score_type> || has_table<typename Fused::mask_type> ||
                has_table<typename Fused::weight_type>) {
    check_lookups<Readable>(scope.batch, fused);
  }
}

/// Throws Error if any value of a call is wrong.
template <bool Readable, class Piped, class Fused>
void check_call(const Problem& problem, const Piped& pipeline, const Fused& fused,
                std::span<const GradientTarget> gradients = {}) {
  const CheckScope scope(problem, Readable, gradients);
  check_problem(problem, scope);
  hana::for_each(pipeline.stages, [&]<class S>([[maybe_unused]] const S& stage) {
    if constexpr (S::kind == StageKind::source) {
      check_operand_stages(problem, scope, Side::queries, stage.queries());
      check_operand_stages(problem, scope, Side::keys, stage.keys());
    } else if constexpr (S::kind == StageKind::value_term) {
      check_table(scope, stage.table.info);
    } else if constexpr (S::kind == StageKind::output) {
      check_operand_stages(problem, scope, Side::values, stage.v);
    }
  });
  if constexpr (Fused::has_expressions) check_formula<Readable>(scope, pipeline, fused);
}

/// Describes a call, and checks it. `out` may be Absent.
template <bool Readable, class Piped, class Fused, class Out>
Problem checked_problem(const Piped& pipeline, const Fused& fused, const Out& out) {
  Problem problem = problem_of(pipeline);
  problem.out = array_of(out);
  check_call<Readable>(problem, pipeline, fused);
  return problem;
}

/// The same for an operand that runs alone.
template <bool Readable, class View, class Stages, class Offset, class Out>
OperandJob checked_job(const Staged<View, Stages, Offset>& operand, const Out& out) {
  OperandJob job = job_of(operand);
  job.to = array_of(out);
  check_lone_operand(job, Readable);
  operand.stages.check(
      OperandInScope(CheckScope(job, Readable), job.side, "the operand", job.from));
  return job;
}

}  // namespace heed::detail
