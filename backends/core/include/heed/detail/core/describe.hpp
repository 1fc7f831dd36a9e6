#pragma once

// From the stages of a pipeline to the Problem that they describe.

#include <boost/hana/for_each.hpp>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/core/operand_job.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/pipeline_traits.hpp"

namespace heed::detail {

/// Records a setter's argument, a number or else `values`, in the fields that it stands for.
void apply_setter(Batch& batch, Setter setter, std::int64_t number, const Array& values);

/// Takes the shape of the batch from the arrays, and lets K or V of one sequence serve all.
void complete_shape(Problem& problem);

template <Setter Which, class Value>
void apply_setting(Batch& batch, const Setting<Which, Value>& setting) {
  if constexpr (std::convertible_to<Value, std::int64_t>) {
    apply_setter(batch, Which, static_cast<std::int64_t>(setting.value), {});
  } else {
    apply_setter(batch, Which, 0, array_of(setting.value));
  }
}

template <class Operand>
Storage storage_of([[maybe_unused]] const Operand& operand) {
  Storage storage;
  if constexpr (AnyCache<Bare<Operand>>) {
    const auto& scales = bare(operand).scales;
    using Scales = std::remove_cvref_t<decltype(scales)>;
    storage.pages = array_of(bare(operand).pages);
    if constexpr (std::is_arithmetic_v<Scales>) {
      storage.scale = static_cast<double>(scales);
    } else if constexpr (FixedScales<Scales>) {
      storage.fix_scales(with_an_axis(array_of(scales)));
    } else {
      storage.scales = array_of(scales);
    }
  }
  return storage;
}

template <class S>
void describe([[maybe_unused]] Problem& problem, [[maybe_unused]] const S& stage) {
  if constexpr (S::kind == StageKind::source) {
    (S::computes_scores ? problem.q : problem.scores) = array_of(stage.queries());
    problem.replace(Side::keys, array_of(stage.keys()), storage_of(stage.keys()));
    problem.scale = stage.scale_factor();
    hana::for_each(stage.settings(), [&]<class One>(const One& setting) {
      if constexpr (One::setter == Setter::head_dim_limit) {
        problem.head_dim_limit = min<std::int64_t>(problem.head_dim_limit, setting.value());
      } else {
        apply_setting(problem, setting);
      }
    });
  } else if constexpr (requires { stage.lse_view(); }) {
    problem.lse = array_of(stage.lse_view());
    problem.row_max = array_of(stage.row_max_view());
    problem.sinks = array_of(stage.sink_logits());
  } else if constexpr (S::kind == StageKind::value_term) {
    problem.value_table = stage.table.info.array;
  } else if constexpr (S::kind == StageKind::output) {
    problem.replace(Side::values, array_of(stage.v), storage_of(stage.v));
  }
  // The C interface learns its settings only at run time.
  if constexpr (requires { stage.add_settings(problem); }) stage.add_settings(problem);
}

/// Unchecked, and with no output.
template <class Piped>
Problem problem_of(const Piped& pipeline) {
  Problem problem;
  problem.stop = stop_of<Piped>;
  problem.pointwise = is_pointwise<Piped>;
  hana::for_each(pipeline.stages, [&](const auto& stage) { describe(problem, stage); });
  complete_shape(problem);
  return problem;
}

/// The same for an operand that runs alone. Its rows are the queries and the keys of a batch.
template <class View, class Stages, class Offset>
OperandJob job_of(const Staged<View, Stages, Offset>& operand) {
  OperandJob job;
  job.from = array_of(operand);
  const auto* const extent = job.from.extent;
  job.shape = {extent[0], extent[1], extent[1], RowWindow::whole(extent[2]),
               RowWindow::whole(extent[2])};
  apply_setting(job, Setting<Setter::offset, Offset>{operand.first_position});
  return job;
}

}  // namespace heed::detail
