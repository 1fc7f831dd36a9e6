#pragma once

// The half of `explain` that is compiled in the user's file.

#include <cstdint>
#include <type_traits>

#include "heed/detail/reference/formula_account.hpp"
#include "heed/detail/reference/surveyor.hpp"

namespace heed::detail {

template <class BackEnd, class Piped>
Account account_of(const BackEnd& back_end, const Piped& pipeline) {
  using Real = AccumulatorOf<ElementIn<Piped>>;
  return with_survey<false>(back_end, pipeline, [&](const Survey& survey, const auto& on_host) {
    Account account;
    account.problem = problem_of(pipeline);
    account.space = back_end.space.name();
    account.tiling = survey.tiling;
    for (std::int64_t batch = 0; batch < survey.problem.batches(); ++batch) {
      account.decoded_sequences +=
          is_decoded(survey.problem, survey.problem.sequence(batch)) ? 1 : 0;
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
OperandAccount account_of(const BackEnd& back_end, const Staged<View, Stages, Offset>& operand) {
  using Real = AccumulatorOf<ElementOf<View>>;
  OperandJob job = checked_job<BackEnd::reads_views>(operand, Absent{});
  job.to = job.from;
  OperandAccount account;
  account.operand = job.from;
  account.space = back_end.space.name();
  list_transforms<decltype(operand.stages.template lower<Real>(0))>(account.transforms);
  if constexpr (BackEnd::reads_views) {
    account.threads = back_end.space.concurrency();
    account.cpu = cpu::OperandKernel<Real>(job, {}, account.threads).choice();
  }
  return account;
}

}  // namespace heed::detail
