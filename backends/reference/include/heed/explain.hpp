#pragma once

#include <iostream>

#include "heed/detail/reference/formula_account.hpp"
#include "heed/detail/reference/surveyor.hpp"

namespace heed {
namespace detail {

template <class BackEnd, class Piped>
Account account_of(const BackEnd& back_end, const Piped& pipeline) {
  using Real = AccumulatorOf<ElementIn<Piped>>;
  return with_survey<false>(back_end, pipeline, [&](const Survey& survey, const auto& on_host) {
    Account account;
    account.problem = problem_of(pipeline);
    account.space = back_end.space.name();
    account.tiling = survey.tiling;
    for (std::int64_t batch = 0; batch < survey.problem.batches(); ++batch) {
      account.decoded_sequences += is_decoded(survey.problem, survey.problem.sequence(batch)) ? 1 : 0;
    }
    account.counts = count_tiles(survey, patient_budget);
    const auto fused = fuse<Real>(pipeline);
    account_for_formula(fused, account);
    account_for_kernel<TraitsFor<Piped>, head_dim_limit<Piped>()>(back_end, fused, account);
    if constexpr (decltype(fused)::masks) {
      if (account.counts.partial > 0) {
        find_suspect(on_host.mask, account.counts.doubtful.box<Real>(), source_text(survey.problem),
                     account.suspect);
      }
    }
    return account;
  });
}

template <class BackEnd, class View, class Stages, class Offset>
Account account_of(const BackEnd& back_end, const Staged<View, Stages, Offset>& operand) {
  using T = ElementOf<View>;
  Account account;
  account.problem = checked_problem<BackEnd::reads_views>(operand, Absent{});
  account.space = back_end.space.name();
  const auto fused = PlainFormula<AccumulatorOf<T>>{}.with_transforms(
      operand.stages.template lower<AccumulatorOf<T>>(account.problem.q.extent[3]), NoTransform{},
      NoTransform{});
  account_for_formula(fused, account);
  account_for_kernel<KernelTraits<T, T, false, Stop::operand>, 0>(back_end, fused, account);
  return account;
}

}  // namespace detail

/// Prints what `run` would make of a pipeline on `space`: the fused formula and mask, what is
/// hoisted, the kernel and its tiles, how many of those the mask skips, and why anything is slow.
/// The words are for people, and may change. It allocates and fences, and throws as `run` does.
template <detail::ExecutionSpace Space, class Pipeline>
void explain([[maybe_unused]] const Space& space, [[maybe_unused]] const Pipeline& pipeline,
             [[maybe_unused]] std::ostream& to = std::cout) {
  if constexpr (detail::is_runnable<Space, Pipeline>()) {
    detail::write_account(
        detail::account_of(detail::BackEndOf<Space>{space}, detail::whole(pipeline)), to);
  }
}

/// On the default instance of the first operand's execution space.
template <class Pipeline>
void explain(const Pipeline& pipeline, std::ostream& to = std::cout) {
  heed::explain(detail::default_instance<detail::FirstView<Pipeline>>(), pipeline, to);
}

}  // namespace heed
