#pragma once

// The arithmetic on one tile that the backward kernels share, and their first and last steps.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "heed/detail/gpu/backward/call.hpp"
#include "heed/detail/gpu/backward/value_term.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scores.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/write_row.hpp"

namespace heed::detail::gpu {

/// Stands for TableTerms in a kernel that leaves the tables to another.
struct NoTables {
  template <Flow>
  HEED_DETAIL_KERNEL static void add(const auto&...) {}
};

/// The team's rows are the task's queries, or if `Transposed`, its keys.
template <class Mma, class Fused, class Derived, class Traits, bool Transposed>
class TileGradient {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  using Layout = ScratchLayout<Mma>;
  static constexpr bool rows_are_heads = is_gathering<Mma> && !Transposed;
  static constexpr int row_axis = rows_are_heads ? 1 : 2;

 public:
  using Fragments = ScoreFragments<Mma, Fused, Traits, Transposed>;
  using Scores = typename Fragments::Scores;
  using Kept = typename Fragments::Kept;
  using Sums = Real[Mma::rows][Mma::features];
  static constexpr bool softmax = Traits::stop != Stop::scores && !Traits::pointwise;

  HEED_DETAIL_KERNEL TileGradient(Arch& arch, const BackwardCall<Fused, Derived>& call,
                                  const Task& task)
      : scores(arch, call.problem, call.fused, task),
        arch_(arch),
        call_(call),
        pairs_(task.pairs) {}

  /// Loads the team's rows of Q and dO, or of K and V. The second is only for dP.
  template <bool NeedsWeightGradient = true>
  HEED_DETAIL_KERNEL void load_own_rows() {
    const auto load = [&](const Array& operand, int which, typename Mma::Queries& loaded) {
      const TileCopy<Mma, typename Mma::QueryTile, PlainRows<T, row_axis>> copy(
          arch_, {{operand, pairs_.batches.begin, own_head()}});
      const Address tile = Mma::keeps_queries_in_scratch
                               ? Layout::queries + which * Mma::QueryTile::bytes
                               : Layout::first_buffer;
      load_rows<Mma>(arch_, copy, rows(), tile, loaded, [](Address, int) { return false; });
    };
    const Problem& problem = call_.problem;
    if constexpr (!Traits::given_scores)
      load(Transposed ? problem.k : problem.q, 0, scores.own_rows());
    if constexpr (Traits::stop == Stop::output && NeedsWeightGradient)
      load(Transposed ? problem.v : call_.gradients.d_out, 1, second_rows_);
  }

  /// Recomputes P, before any weight stage. `state_at(r, i)` gives a pair's RowState.
  template <class StateAt>
  HEED_DETAIL_KERNEL void recompute(const Tile& tile, Address buffer, Kept& kept,
                                    const Scores& products, const StateAt& state_at,
                                    Scores& weights) const {
    Fragments::for_each_pair([&](int r, int i) { weights[r][i] = products[r][i]; });
    scores.modify(tile, buffer, kept, weights);
    if constexpr (Traits::stop == Stop::output || softmax) {
      Fragments::for_each_pair(
          [&](int r, int i) { weights[r][i] = weight(weights[r][i], state_at(r, i)); });
    }
  }

  /// dP: the product dO V^T, or the caller's gradient if the pipeline ends before the values.
  HEED_DETAIL_KERNEL void weight_gradient(const Tile& tile, [[maybe_unused]] Address buffer,
                                          Scores& d) const {
    if constexpr (Traits::stop == Stop::output) {
      Mma::score(arch_, second_rows_, buffer + Layout::values, d);
    } else if (call_.gradients.d_out.element_size == sizeof(T)) {
      scores.template load<T>(call_.gradients.d_out, tile, d);
    } else {
      scores.template load<Real>(call_.gradients.d_out, tile, d);
    }
    complete_weight_gradient<Fused>(scores, call_.derived, tile, d);
  }

  /// Turns dP into dS, the gradient of the source's scores, and adds to the tables on the way.
  template <class DeltaAt, class Tables>
  HEED_DETAIL_KERNEL void score_gradient(const Tile& tile, [[maybe_unused]] Kept kept,
                                         const Scores& products, const Scores& weights,
                                         [[maybe_unused]] const DeltaAt& delta_at, Tables& tables,
                                         Scores& d) const {
    const auto weight_at = [&](int r, int i) { return weights[r][i]; };
    tables.template add<Flow::weight>(scores, tile, d, weight_at);
    scores.reweight(tile, d);  // weight stages only multiply, so dP takes the same factor
    if constexpr (softmax) {
      Fragments::for_each_pair([&](int r, int i) {
        d[r][i] = weights[r][i] == 0 ? 0 : weights[r][i] * (d[r][i] - delta_at(r, i));
      });
    } else {
      Fragments::replace_masked(tile, kept, 0, d);
    }
    tables.template add<Flow::score>(scores, tile, d,
                                     [&](int r, int i) { return scores.scaled(products[r][i]); });
    Fragments::for_each_pair([&](int r, int i) {
      d[r][i] = scores.through_score(call_.derived.of_score, tile, r, i, products[r][i], d[r][i]);
    });
  }

  /// A matrix product cannot skip the NaN of a masked pair, so if a result is not finite, the team
  /// retries with such entries of a tile zeroed. That hides nothing: for a kept pair, the other
  /// operand of the product is already NaN.
  HEED_DETAIL_KERNEL void zero_non_finite(Address tile) const {
    arch_.barrier();
    HEED_DETAIL_ROLLED
    for (auto n = static_cast<int>(opaque(thread_of<Mma>(arch_)));
         n < Mma::tile_keys * Mma::head_dim; n += Mma::warps * Mma::lanes) {
      const Address entry = tile + Mma::KeyTile::offset(n / Mma::head_dim, n % Mma::head_dim);
      if (!is_finite(static_cast<Real>(arch_.template load<T>(entry)))) arch_.store(entry, T{});
    }
    arch_.barrier();
  }

  /// Writes the team's rows of one gradient, from a feature on, if it is wanted. Returns whether
  /// the thread's sums are all finite.
  HEED_DETAIL_KERNEL bool write(Side side, const Sums& sums, int first_feature = 0) const {
    const Array& to = call_.gradients.of(side);
    if (!to.is_present()) return true;
    const Real factor = side == Side::values ? 1 : static_cast<Real>(call_.problem.scale);
    const int first_row = opaque(scores.row(0));
    const auto write_as = [&]<class Out>(const Head<Out, row_axis>& head) {
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        const int row = first_row + Mma::row(0, r);
        write_row<Mma>(arch_, head.from_column(first_feature), rows().begin + row, sums[r], factor,
                       row < scores.rows_in_use());
      }
    };
    if (to.element_size == sizeof(T)) {
      write_as(Head<T, row_axis>(to, pairs_.batches.begin, own_head()));
    } else if constexpr (sizeof(T) != sizeof(Real)) {
      write_as(Head<Real, row_axis>(to, pairs_.batches.begin, own_head()));
    }
    bool finite = true;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      Real zero_if_finite = 0;
      HEED_DETAIL_UNROLL
      for (const Real sum : sums[r]) zero_if_finite += 0 * sum;
      finite = both(finite, !is_nan(zero_if_finite) || scores.row(r) >= scores.rows_in_use());
    }
    return finite;
  }

  Fragments scores;

 private:
  HEED_DETAIL_KERNEL Range rows() const {
    return Transposed ? pairs_.keys : rows_are_heads ? pairs_.heads : pairs_.queries;
  }
  /// What all the rows have in common: their head, or else their query.
  HEED_DETAIL_KERNEL std::int64_t own_head() const {
    return Transposed ? kv_head_of(pairs_) : (rows_are_heads ? pairs_.queries : pairs_.heads).begin;
  }

  HEED_DETAIL_KERNEL static Real weight(Real score, const RowState<Real>& state) {
    if constexpr (softmax) {
      Real gap = unfused_difference(score, state.row_max);
      gap = gap > 0 ? 0 : gap;  // the saved row max may have been rounded down
      if constexpr (Mma::on_matrix_cores) {
        gap = Arch::exp2(gap * std::numbers::log2e_v<Real>);
      } else {
        gap = std::exp(gap);
      }
      score = score == lowest<Real> ? 0 : gap;
    }
    return score == 0 ? 0 : score * state.factor;
  }

  Arch& arch_;
  const BackwardCall<Fused, Derived>& call_;
  const Region& pairs_;
  typename Mma::Queries second_rows_ = {};
};

}  // namespace heed::detail::gpu
