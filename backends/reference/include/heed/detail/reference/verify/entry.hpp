#pragma once

// The half of `verify` that is compiled in the user's file.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/core/checks/lookup_search.hpp"
#include "heed/detail/reference/arguments.hpp"
#include "heed/detail/reference/dense/run.hpp"
#include "heed/detail/reference/host_copies.hpp"
#include "heed/detail/reference/verify/verification.hpp"

namespace heed::detail {

/// Values of `most_pairs`: every row, and a sample that takes about a second.
inline constexpr std::int64_t all_pairs = highest<std::int64_t>;
inline constexpr std::int64_t sampled_pairs = 1 << 20;

/// Compares what a back end has written for a checked pipeline, to `out` and to its lse, with the
/// reference. `most_pairs`, and an `out` that is not present, are as for `compare`.
template <class BackEnd, class Piped>
Verdict compare_with_reference(const BackEnd& back_end, const Piped& pipeline, const Array& out,
                               std::int64_t most_pairs) {
  using T = ElementIn<Piped>;
  const auto rounded = fuse<AccumulatorOf<T>>(pipeline);
  auto fused = fuse<double>(pipeline);
  using Fused = decltype(fused);
  Verification verification;
  verification.problem = problem_of(pipeline);
  verification.element = element_of<T>;
  verification.on_device = !BackEnd::reads_views;
  verification.transforms_q_or_k = has_transforms<decltype(fused.transforms.queries)> ||
                                   has_transforms<decltype(fused.transforms.keys)>;
  verification.transforms_v = has_transforms<decltype(fused.transforms.values)>;
  verification.mask_reads_scores = reads<typename Fused::mask_type, Input::score>;

  Workspace workspace;
  WorkspaceLease lease(&workspace);
  Problem& problem = verification.problem;
  prepare_reference<caching_in<Piped>()>(back_end.space, problem, fused, lease);
  problem.out = out;
  HostCopies copies(back_end);
  copies.bring_settings(problem);
  copies.bring_source(problem);
  for (Array* array : {&problem.v, &problem.sinks, &problem.value_table, &problem.out, &problem.lse,
                       &problem.row_max})
    copies.bring(*array);
  bool has_tables = false;
  const auto bring = [&](auto& tree) {
    copies.bring_tables(tree);
    for_each_op(tree, [&]<class Op>([[maybe_unused]] const Op& op) {
      if constexpr (is_table<Op>) has_tables = true;
      if constexpr (is_projected<Op>)
        copies.bring(verification.vectors.emplace_back(op.info->array));
    });
  };
  bring(fused.score);
  bring(fused.mask);
  bring(fused.weight);
  auto host = host_instance(back_end.space);
  sort_lists_on_host(host, problem, fused.mask, lease);

  const auto reference = [&](const Problem& of_row, std::int64_t row) {
    DenseRows<Fused>(of_row, fused)(row);
  };
  const auto mask = [&](const InexactPoint& x) {
    return error_interval_of(fused.mask, rounded.mask, x);
  };
  const auto score = [&](const InexactPoint& x) {
    return error_interval_of(fused.score, rounded.score, x);
  };
  const auto weight = [&](const InexactPoint& x) {
    return error_interval_of(fused.weight, rounded.weight, x);
  };
  const auto value_row = [&]([[maybe_unused]] const Point<double>& at) {
    if constexpr (Fused::has_value_term) return value_of(fused.value_row, at);
    return std::int32_t{0};
  };
  const auto out_of_range = [&](const Point<double>& at) {
    return out_of_range_in_formula(fused.score, fused.mask, fused.weight, Exactly<double>{at});
  };
  const auto coverage = [&](const Region& pairs) { return coverage_of<double>(fused.mask, pairs); };
  const auto in_parallel = [&](FunctionRef<void(int)> work) {
    for_each_index("heed::verify", host, verification.threads,
                   [work](std::int64_t thread) { work(static_cast<int>(thread)); });
    host.fence("heed::verify");
  };
  verification.reference = reference;
  verification.mask = mask;
  verification.score = score;
  verification.weight = weight;
  verification.value_row = value_row;
  if (has_tables) verification.out_of_range = out_of_range;
  verification.coverage = coverage;
  verification.threads = host.concurrency();
  verification.in_parallel = in_parallel;
  return compare(verification, most_pairs);
}

/// Sets every bit of an array, which is a NaN in each floating-point type.
struct SetBits {
  KOKKOS_FUNCTION void operator()(std::int64_t i) const { words[i] = 0xffff; }

  std::uint16_t* words;
};

/// An output for a problem, full of NaN, so that an entry which a kernel leaves out is found.
template <class T, class Space>
auto nan_filled_output(const Space& space, const Batch& batch, std::int64_t columns,
                       WorkspaceLease& lease) {
  const std::int64_t rows = batch.query_batches() * batch.heads() * batch.queries();
  const std::int64_t words = divide_up(rows * columns * std::int64_t{sizeof(T)}, 2);
  auto* const memory = lease.take<std::uint16_t>(space, words);
  for_each_index("heed::verify", space, words, SetBits{memory});
  return Tensor<T, typename Space::memory_space>(
      reinterpret_cast<T*>(memory), batch.query_batches(), batch.heads(), batch.queries(), columns);
}

/// Runs and waits. Returns the message of any fault that a GPU reports, or else nothing.
template <class BackEnd, class Argument, class Out>
std::string run_for_fault(const BackEnd& back_end, const Argument& argument, const Out& out) {
  Workspace workspace;
  run_on(back_end, argument, out, &workspace);
  try {
    check_faults(back_end.space, workspace);
  } catch (const Error& fault) {
    return fault.what();
  }
  return {};
}

template <class BackEnd, class Piped>
Verdict verify_on(const BackEnd& back_end, const Piped& pipeline, std::int64_t most_pairs) {
  using T = ElementIn<Piped>;
  Workspace workspace;
  WorkspaceLease lease(&workspace);
  Array result;
  std::string fault;
  try {
    const Problem problem =
        checked_problem<BackEnd::reads_views>(pipeline, fuse<AccumulatorOf<T>>(pipeline), Absent{});
    const auto out = nan_filled_output<T>(back_end.space, problem, problem.columns(), lease);
    fault = run_for_fault(back_end, pipeline, out);
    result = array_of(out);
  } catch (const OutOfRangeError& refusal) {
    // The look-up that `run` reports need not be the first that is out of range, so search for
    // that.
    const Verdict first = compare_with_reference(back_end, pipeline, {}, most_pairs);
    return {false, first ? refusal.what() : first.message()};
  }
  const Verdict verdict = compare_with_reference(back_end, pipeline, result, most_pairs);
  return verdict && !fault.empty() ? Verdict(false, fault) : verdict;
}

template <class BackEnd, class View, class Stages, class Offset>
Verdict verify_on(const BackEnd& back_end, const Staged<View, Stages, Offset>& operand,
                  std::int64_t) {
  OperandJob job = checked_job<BackEnd::reads_views>(operand, Absent{});
  Workspace workspace;
  WorkspaceLease lease(&workspace);
  const auto out =
      nan_filled_output<ElementOf<View>>(back_end.space, job, job.from.extent[3], lease);
  const auto exact = nan_filled_output<double>(back_end.space, job, job.from.extent[3], lease);
  if (const std::string fault = run_for_fault(back_end, operand, out); !fault.empty())
    throw Error(fault);
  run_reference_on(back_end.space, operand, exact);
  job.to = array_of(out);
  Array expected = array_of(exact);

  HostCopies copies(back_end);
  for (Array* array : {&job.from, &job.to, &expected}) copies.bring(*array);
  return compare_operand(job, expected);
}

/// `verify`, on a sample of the query rows. The kernel still runs on all.
template <ExecutionSpace Space, class Pipeline>
Verdict verify_sample([[maybe_unused]] const Space& space,
                      [[maybe_unused]] const Pipeline& pipeline,
                      [[maybe_unused]] std::int64_t most_pairs = sampled_pairs) {
  if constexpr (is_runnable<Space, Pipeline>()) {
    return verify_on(BackEndOf<Space>{space}, as_runnable(pipeline), most_pairs);
  } else {
    return {false, {}};
  }
}

}  // namespace heed::detail
