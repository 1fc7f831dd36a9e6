#pragma once

// The half of `explain` that is compiled in the user's file.

#include <cstdint>
#include <type_traits>

#include "heed/detail/reference/explain/formula.hpp"
#include "heed/detail/reference/tiles/tiled_mask.hpp"

namespace heed::detail {

template <class BackEnd, class Piped>
Explanation explanation_of(const BackEnd& back_end, const Piped& pipeline) {
  using Real = AccumulatorOf<ElementIn<Piped>>;
  return with_tiled_mask<false>(
      back_end, pipeline, [&](const TiledMask& tiled_mask, const auto& on_host) {
        Explanation explanation;
        explanation.problem = problem_of(pipeline);
        explanation.space = back_end.space.name();
        explanation.tiling = tiled_mask.tiling;
        const auto fused = fuse<Real>(pipeline);
        const Problem& problem = tiled_mask.problem;
        if constexpr (gathers<decltype(fused), TraitsFor<Piped>>) {
          explanation.gathering_heads = driving_lists(fused).group_size(
              problem.heads() / max<std::int64_t>(problem.kv_heads(), 1));
        } else {
          for (std::int64_t batch = 0; batch < problem.batches(); ++batch)
            explanation.decoded_sequences += is_decoded(problem, problem.sequence(batch)) ? 1 : 0;
        }
        explanation.counts = count_tiles(tiled_mask, interactive_budget);
        explain_formula(fused, explanation);
        explain_kernel<TraitsFor<Piped>, head_dim_limit<Piped>()>(back_end, fused, explanation);
        if constexpr (decltype(fused)::masks) {
          if (explanation.counts.partial > 0) {
            find_loose_condition(on_host.mask, explanation.counts.partial_example.box<Real>(),
                                 source_text(tiled_mask.problem), explanation.loose_condition);
          }
        }
        return explanation;
      });
}

template <class BackEnd, class View, class Stages, class Offset>
OperandExplanation explanation_of(const BackEnd& back_end,
                                  const Staged<View, Stages, Offset>& operand) {
  using Real = AccumulatorOf<ElementOf<View>>;
  OperandJob job = checked_job<BackEnd::reads_views>(operand, Absent{});
  job.to = job.from;
  OperandExplanation explanation;
  explanation.operand = job.from;
  explanation.space = back_end.space.name();
  list_transforms<decltype(operand.stages.template lower<Real>(0))>(explanation.transforms);
  if constexpr (BackEnd::reads_views) {
    CpuExplanation& on_cpu = explanation.cpu.emplace();
    on_cpu.threads = back_end.space.concurrency();
    on_cpu.choice = cpu::OperandKernel<Real>(job, {}, on_cpu.threads).choice();
#if !defined(__OPTIMIZE__)
    on_cpu.optimised = false;
#endif
  }
  return explanation;
}

}  // namespace heed::detail
