#pragma once

// The arithmetic between a task's two products, which every forward kernel shares. The kernels
// differ in how tiles arrive, and in when products are issued and awaited.

#include <cstdint>

#include "heed/detail/core/softmax_start.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/epilogue.hpp"
#include "heed/detail/gpu/common/normalisers.hpp"
#include "heed/detail/gpu/common/scores.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/value_term.hpp"
#include "heed/detail/gpu/common/weight_scaling.hpp"

namespace heed::detail::gpu {

/// A thread's state of one task, except for its sums of the output.
template <class Mma, class Fused, class Traits>
class Attention {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Normaliser = NormaliserFor<Mma, Fused, Traits>;

 public:
  using Fragments = ScoreFragments<Mma, Fused, Traits>;
  using Scores = typename Fragments::Scores;
  using Output = Real[Mma::rows][Mma::features];

  HEED_DETAIL_KERNEL Attention(Arch& arch, const ForwardCall<Fused>& call, const Task& task)
      : scores(arch, call.problem, call.fused, task),
        normaliser(
            arch,
            [&](int r) {
              return SoftmaxStart<Real>(call.problem, scores.head(r),
                                        task.is_first_split && !task.pairs.queries.empty());
            },
            scores.unit(), call.max_lag),
        arch_(arch),
        call_(call),
        scaling_(arch) {}

  /// Turns a tile's final scores into its final weights. It does not touch the output, to which a
  /// product may still be adding.
  HEED_DETAIL_KERNEL void softmax_step(const Tile& tile, Scores& s) {
    normaliser.softmax_step(s, [&](int r, Real factor) { scaling_.defer(r, factor); });
    scores.reweight(tile, s);
    scaling_.scale_weights(s);
  }

  /// Does everything to the output that the latest weights call for, except to add their product
  /// with V. `value_scale` is a factor that V has been given.
  HEED_DETAIL_KERNEL void update_output([[maybe_unused]] const Tile& tile,
                                        [[maybe_unused]] const Scores& weights, Output& out,
                                        [[maybe_unused]] Real value_scale = 1) {
    scaling_.rescale(out);
    if constexpr (Fused::has_value_term) {
      add_value_term<Mma>(arch_, call_.problem.value_table, call_.fused.value_row, scores, tile,
                          weights, value_scale, out);
    }
  }

  /// Returns a bit for each of the thread's rows whose sums are not finite, unless the row has a
  /// NaN score, which no redo could mend.
  HEED_DETAIL_KERNEL std::uint32_t finish(Output& out, const Task& task) {
    normaliser.finish();
    scaling_.finish(out);
    std::uint32_t non_finite = 0;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      Real zero_if_finite = 0;
      HEED_DETAIL_UNROLL
      for (const Real sum : out[r]) zero_if_finite += 0 * sum;
      if (scores.row(r) < task.rows && is_nan(zero_if_finite) && !is_nan(normaliser.row_sum(r)))
        non_finite |= 1U << r;
    }
    return non_finite;
  }

  /// How a fast kernel ends a task. `task` may be a fresh copy, so that its fields need not stay in
  /// registers during the main loop.
  HEED_DETAIL_KERNEL void write_or_flag(Output& out, const Task& task, int index) {
    if (finish(out, task) != 0) call_.redo_flags[opaque(index)] = 1;
    Epilogue<Mma, Traits>(arch_, call_.problem, call_.partials, task).write(normaliser, out);
  }

  Fragments scores;
  Normaliser normaliser;

 private:
  Arch& arch_;
  const ForwardCall<Fused>& call_;
  WeightScalingFor<Mma, Normaliser::is_softmax && !Fused::changes_weights> scaling_;
};

}  // namespace heed::detail::gpu
