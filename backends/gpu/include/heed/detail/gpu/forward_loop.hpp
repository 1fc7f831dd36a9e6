#pragma once

// The forward main loop, which prefill and decode share: FlashAttention-2's loop over the tiles of
// K and V, for one team. It is written once, over the MMA traits of common/contracts.hpp.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/softmax_start.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/contracts.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/normalisers.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scores.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/split_stream.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/team_vote.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"
#include "heed/detail/gpu/common/tile_stream.hpp"
#include "heed/detail/gpu/common/value_term.hpp"
#include "heed/detail/gpu/common/weight_scaling.hpp"
#include "heed/detail/gpu/common/write_row.hpp"

namespace heed::detail::gpu {

template <class Mma, class Fused, class Traits>
class Forward {
  static_assert(MmaTraits<Mma>);
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  using Out = typename Traits::Out;
  using Fragments = ScoreFragments<Mma, Fused, Traits>;
  using Normaliser = NormaliserFor<Mma, Fused, Traits>;
  using Scaling = WeightScalingFor<Mma, Normaliser::is_softmax && !Fused::changes_weights>;
  using Scores = typename Fragments::Scores;
  using Output = Real[Mma::rows][Mma::features];
  using Layout = ScratchLayout<Mma>;
  static constexpr bool decodes = Mma::role == Role::decode;

 public:
  static constexpr int team_rows = Mma::warps * Mma::warp_rows;

  /// For a team that copies its own tiles. Every thread calls this with the same task.
  HEED_DETAIL_KERNEL static void run(Arch& arch, const Problem& problem, const Fused& fused,
                                     const Task& task) {
    Forward forward(arch, problem, fused, task);
    if constexpr (!Traits::given_scores) {
      load_rows<Mma>(arch, queries_of<Mma>(arch, problem, task), own_rows<Mma>(task),
                     forward.scores_.own_rows());
    }
    if constexpr (Traits::stop == Stop::scores) {
      forward.write_matrix(lowest<Real>, [](int, Real score) { return score; });
    } else if constexpr (Traits::stop == Stop::weights && !Normaliser::is_softmax) {
      forward.write_matrix(0, [](int, Real weight) { return weight; });
    } else if constexpr (Traits::stop == Stop::weights) {
      forward.write_weights();
    } else {
      forward.write_output();
    }
    if constexpr (!decodes) forward.clear_unused_rows();
  }

  HEED_DETAIL_KERNEL Forward(Arch& arch, const Problem& problem, const Fused& fused,
                             const Task& task)
      : arch_(arch),
        problem_(problem),
        fused_(fused),
        task_(task),
        scores_(arch, problem, fused, task) {}

  /// Loads each warp's rows of Q into registers. `first_row` is the team's first row in scratch.
  HEED_DETAIL_KERNEL void load_queries(Address first_row) {
    Mma::load_queries(arch_, first_row + arch_.warp() * Mma::warp_rows * Mma::pitch,
                      scores_.own_rows());
  }

  /// Runs the main loop and writes the output. Returns a bit for each of the thread's rows that
  /// needs another retry. `Retry::scaled` writes only the rows in `pending`.
  template <class Tiles>
  HEED_DETAIL_KERNEL std::uint32_t attend(Tiles& tiles, Retry retry, std::uint32_t pending) {
    Normaliser normaliser = start_normaliser();
    Scaling scaling(arch_);
    NonFiniteFixUp<Mma, Traits> fix_up(arch_, problem_, task_.pairs);
    const ValueProduct<Mma, Fused, Traits> values(arch_, problem_, fused_, task_.pairs, scores_);
    Output out = {};
    // The condition is kept in a variable: with `while (tiles.next())`, Clang keeps two copies of
    // `out`.
    for (bool more = tiles.next(); more; more = tiles.next()) {
      const Tile tile = tiles.tile();
      Scores s;
      if constexpr (decodes) {
        const bool keeps = scores_.compute(tile, tiles.buffer(), s);
        if (keeps && tiles.is_seed_tile()) normaliser.seed_max(s);
        const bool has_weights = keeps && !tiles.is_seed_tile();
        if (has_weights) softmax_step(tile, s, normaliser, scaling, out);
        if (!tiles.advance(has_weights, s)) continue;
      } else {
        if (!scores_.compute(tile, tiles.buffer(), s)) continue;
        softmax_step(tile, s, normaliser, scaling, out);
      }
      // The place of the fix-up's branch steers the compiler. Before P V, it stops all of V's loads
      // from being hoisted above the softmax, where they would fill the registers. wgmma has no
      // such loads, so there the branch comes after, and the exponentials can be interleaved with
      // their rounding to 16 bits.
      if (!Mma::has_producer && retry != Retry::none) fix_up.note(tile, s);
      const Address v_tile = tiles.buffer() + Layout::tile;  // a buffer holds K, and then V
      values.accumulate(tile, s, v_tile, value_scale<Real>(retry), out);
      if (Mma::has_producer && retry != Retry::none) fix_up.note(tile, s);
    }
    normaliser.finish();
    scaling.finish(out);
    fix_up.add_to(out);
    if constexpr (Normaliser::is_softmax) write_statistics(normaliser);
    return write_rows(retry, pending, normaliser, out);
  }

  HEED_DETAIL_KERNEL void clear_unused_rows() const {
    fill({task_.pairs.queries.end, task_.pairs.queries.begin + task_.rows},
         {0, problem_.out.extent[3]}, 0);
  }

 private:
  HEED_DETAIL_KERNEL auto stream(Retry retry = Retry::none) const {
    if constexpr (decodes) {
      return SplitStream<Mma, Fused, Traits>(arch_, problem_, fused_, task_, retry);
    } else {
      return TileStream<Mma, TileFetch<Mma, Fused, Traits>>(arch_, problem_, fused_, task_.pairs,
                                                            retry);
    }
  }

  /// Turns a tile's scores into its final weights.
  HEED_DETAIL_KERNEL void softmax_step(const Tile& tile, Scores& s, Normaliser& normaliser,
                                       Scaling& scaling, Output& out) const {
    normaliser.softmax_step(s, [&](int r, Real factor) { scaling.rescale(r, factor, out); });
    scores_.reweight(tile, s);
    scaling.apply(s, out);
  }

  HEED_DETAIL_KERNEL Normaliser start_normaliser() const {
    return {
        arch_,
        [&](int r) { return SoftmaxStart<Real>(problem_, scores_.head(r), task_.is_first_split); },
        scores_.unit()};
  }

  HEED_DETAIL_KERNEL void write_output() {
    clear_team_votes<Mma>(arch_);  // the stream's barriers order this before the votes
    std::uint32_t pending = 0;
    HEED_DETAIL_ROLLED
    for (int number = 0;; ++number) {
      const auto retry = static_cast<Retry>(number);
      auto tiles = stream(retry);
      pending = attend(tiles, retry, pending);
      if (retry == last_retry<T> || !any_in_team<Mma>(arch_, pending != 0, number)) return;
    }
  }

  HEED_DETAIL_KERNEL std::uint32_t write_rows(Retry retry, std::uint32_t pending,
                                              const Normaliser& normaliser,
                                              const Output& out) const {
    // Under a seeded max a row sum may be so small that its reciprocal overflows. Such a row, sum
    // and output alike, is first lifted by a power of two. A lifted sum stays below 1, so the
    // output stays finite. Any sum that is not lifted is still a normal float after `value_scale`.
    constexpr Real tiny_sum = 0x1p-90;
    constexpr Real tiny_sum_lift = 0x1p88;
    const bool whole_rows = retry != Retry::scaled;
    std::uint32_t non_finite = 0;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      const bool wanted =
          scores_.row(r) < scores_.rows_in_use() && (whole_rows || (pending >> r & 1) != 0);
      const Real row_sum = normaliser.row_sum(r);
      const Real lift = decodes && row_sum < tiny_sum ? Real{tiny_sum_lift} : 1;
      const Real factor = row_sum == 0 ? 0 : 1 / (row_sum * lift * value_scale<Real>(retry));
      Real zero_if_finite = 0;
      Out values[Mma::features];
      HEED_DETAIL_UNROLL
      for (int f = 0; f < Mma::features; ++f) {
        values[f] = static_cast<Out>(out[r][f] * lift * factor);
        zero_if_finite += 0 * out[r][f];
      }
      write_row<Mma>(arch_, output(), query(r), values, wanted, whole_rows);
      // No retry can mend a row that has a NaN score.
      if (wanted && is_nan(zero_if_finite) && !is_nan(row_sum)) non_finite |= 1U << r;
    }
    return non_finite;
  }

  /// Writes the softmax weights. The scores are computed twice, once for the row sums and once for
  /// the weights, because the output's type may be too narrow to hold them in between.
  HEED_DETAIL_KERNEL void write_weights() {
    Normaliser softmax = start_normaliser();
    for (auto tiles = stream(); tiles.next();) {
      Scores s;
      if (!scores_.compute(tiles.tile(), tiles.buffer(), s)) continue;
      softmax.softmax_step(s, [](int, Real) {});
    }
    softmax.finish();
    write_statistics(softmax);
    write_matrix(0, [&](int r, Real score) {
      return score == lowest<Real> ? 0 : softmax.weight(r, score) / softmax.row_sum(r);
    });
  }

  /// Writes `of_score(r, score)`, after any weight stages, for each pair of the rows in use, and
  /// `masked` where tiles are skipped.
  template <class OfScore>
  HEED_DETAIL_KERNEL void write_matrix(Real masked, const OfScore& of_score) {
    const Head<Out> to = output();
    std::int64_t unwritten = problem_.keys();  // the columns before this one are still to write
    for (auto tiles = stream(); tiles.next();) {
      const Tile tile = tiles.tile();
      fill(task_.pairs.queries, {tile.first_key + tile.keys, unwritten}, masked);
      unwritten = tile.first_key;
      Scores s;
      const bool keeps = scores_.compute(tile, tiles.buffer(), s);
      if (!Mma::writes_scores(arch_.lane())) continue;
      Fragments::for_each_pair(
          [&](int r, int i) { s[r][i] = keeps ? of_score(r, s[r][i]) : masked; });
      scores_.reweight(tile, s);
      Fragments::for_each_pair([&](int r, int i) {
        const int key = Mma::key(arch_.lane(), i);
        if (scores_.row(r) >= scores_.rows_in_use() || key >= tile.keys) return;
        arch_.write(to.at(query(r), tile.first_key + key), static_cast<Out>(s[r][i]));
      });
    }
    fill(task_.pairs.queries, {0, unwritten}, masked);
  }

  HEED_DETAIL_KERNEL void write_statistics(const Normaliser& softmax) const {
    if (!problem_.wants_statistics() || Mma::feature(opaque(arch_.lane()), 0) != 0) return;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      if (scores_.row(r) >= task_.rows) continue;
      const bool in_use = scores_.row(r) < scores_.rows_in_use();
      problem_.template write_statistics<Real>(task_.pairs.batches.begin, output_head(), query(r),
                                               in_use ? softmax.row_max(r) : -largest_finite<Real>,
                                               in_use ? softmax.sum_relative_to_max(r) : 0);
    }
  }

  /// The team sets part of the output to one value.
  HEED_DETAIL_KERNEL void fill(Range queries, Range columns, Real value) const {
    const Head<Out> to = output();
    HEED_DETAIL_ROLLED
    for (std::int64_t row = queries.begin + epilogue_warp(); row < queries.end; row += Mma::warps) {
      HEED_DETAIL_ROLLED
      for (std::int64_t column = columns.begin + opaque(arch_.lane()); column < columns.end;
           column += Mma::lanes) {
        arch_.write(to.at(row, column), static_cast<Out>(value));
      }
    }
  }

  /// With a producer the team loops over tasks, and addresses hoisted out of that loop would spill.
  HEED_DETAIL_KERNEL int epilogue_warp() const {
    return Mma::has_producer ? opaque(arch_.warp()) : arch_.warp();
  }

  // In decode the output is the buffer of split-K partials, which has one head for each head of K.

  HEED_DETAIL_KERNEL std::int64_t query(int r) const {
    return (decodes ? task_.first_partial : task_.pairs.queries.begin) +
           epilogue_warp() * Mma::warp_rows + Mma::row(opaque(arch_.lane()), r);
  }
  HEED_DETAIL_KERNEL std::int64_t output_head() const {
    return decodes ? kv_head_of(task_.pairs) : task_.pairs.heads.begin;
  }
  HEED_DETAIL_KERNEL Head<Out> output() const {
    return {problem_.out, task_.pairs.batches.begin, output_head()};
  }

  Arch& arch_;
  const Problem& problem_;
  const Fused& fused_;
  const Task& task_;
  Fragments scores_;
};

}  // namespace heed::detail::gpu
