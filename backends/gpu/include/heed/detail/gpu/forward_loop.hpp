#pragma once

// The FlashAttention-2 style kernel, for one team. It is written once, over a Form, which says
// where in a warp's registers the entries of a matrix lie, and multiplies them there:
//
//   lanes, warps, warp_rows       the team's shape, and the query rows of a warp. In decoding a
//                                 launch may have fewer warps
//   slices                        how many of the hardware's warps make one of those
//   width, tile_keys, pitch       a tile in scratch: its padded features, its rows, its bytes a row
//   rows, keys, features          how many of each a thread has: it holds scores[rows][keys] and
//                                 output[rows][features]
//   row, key, feature             which ones those are: the lane's first, plus lane 0's n-th
//   load_queries, score,          Q into registers; Q times a tile of K; weights times a tile of V
//   accumulate
//   across_row, any               a reduction over the lanes of a row; a vote in the warp
//   mma_warps, any_in_mma_warps the warps that multiply together, and a vote among them
//   place                         where a byte of a row lies in its tile
//   start_copy, finish_copy,      16 bytes from an operand into scratch
//   await_copies, store_chunk
//   copying_threads               how many do that
//   has_producer, buffers         whether other warps do the copying (supplied.hpp), and into how
//                                 many pairs of tiles

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/normalisers.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scores.hpp"
#include "heed/detail/gpu/common/split_stream.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/team_vote.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/common/tile_stream.hpp"
#include "heed/detail/gpu/common/weight_scaling.hpp"
#include "heed/detail/gpu/common/write_row.hpp"

namespace heed::detail::gpu {

template <class Mma, class Fused, class Traits>
class Forward {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  using Out = typename Traits::Out;
  using Fragments = ScoreFragments<Mma, Fused, Traits>;
  using Normaliser = std::conditional_t<Traits::pointwise, Unnormalised<Mma>,
                                        RowSoftmax<Mma, !Fused::changes_weights>>;
  using Scaling = WeightScalingFor<Mma, !Traits::pointwise && !Fused::changes_weights>;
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
    } else if constexpr (Traits::stop == Stop::weights && Traits::pointwise) {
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

  /// From the team's first row in scratch.
  HEED_DETAIL_KERNEL void load_queries(Address first_row) {
    Mma::load_queries(arch_, first_row + arch_.warp() * Mma::warp_rows * Mma::pitch,
                      scores_.own_rows());
  }

  /// The main loop, and the output. Returns the bits of the thread's rows that are worth
  /// another attempt; a shrunk attempt writes only the `pending` ones.
  template <class Tiles>
  HEED_DETAIL_KERNEL std::uint32_t attend(Tiles& tiles, Retry retry, std::uint32_t pending) {
    Normaliser normaliser = start_normaliser();
    Scaling scaling(arch_);
    NonFiniteFixUp<Mma, Traits> fix_up(arch_, problem_, task_.pairs);
    Output out = {};
    // With the test at the top, Clang keeps two copies of `out`.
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
      // A branch just here keeps a compiler from loading all of V into registers before the
      // softmax. wgmma loads nothing, and there it would part the exponentials from their rounding.
      if (!Mma::has_producer && retry != Retry::none) fix_up.note(tile, s);
      Mma::accumulate(arch_, s, tiles.buffer() + Layout::tile, out);
      if constexpr (Fused::has_value_term) add_value_rows(tile, s, value_scale<Real>(retry), out);
      if (Mma::has_producer && retry != Retry::none) fix_up.note(tile, s);
    }
    normaliser.finish();
    scaling.finish(out);
    fix_up.add_to(out);
    if constexpr (!Traits::pointwise) write_statistics(normaliser);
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

  HEED_DETAIL_KERNEL void add_value_rows(const Tile& tile, const Scores& weights, Real scale,
                                         Output& out) const {
    scores_.for_each_value_row(tile, weights, [&](int row, const Real(&sums)[Mma::rows]) {
      const int lane = opaque(arch_.lane());
      HEED_DETAIL_UNROLL
      for (int f = 0; f < Mma::features; ++f) {
        const int feature = Mma::feature(lane, f);
        if (feature >= problem_.value_table.extent[3]) continue;
        HEED_DETAIL_UNROLL
        for (int r = 0; r < Mma::rows; ++r) {
          const Head<const T> table(problem_.value_table, 0, scores_.head(r));
          const Real x = scale * static_cast<Real>(arch_.read(table.at(row, feature)));
          out[r][f] += sums[r] != 0 ? sums[r] * x : 0;
        }
      }
    });
  }

  HEED_DETAIL_KERNEL Normaliser start_normaliser() const {
    return {arch_,
            [&](int r) { return SoftmaxStart<Real>(problem_, scores_.head(r), task_.has_sink); },
            scores_.unit()};
  }

  HEED_DETAIL_KERNEL void write_output() {
    clear_team_votes<Mma>(arch_);  // the stream has barriers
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
    const bool whole_rows = retry != Retry::scaled;
    std::uint32_t non_finite = 0;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      const bool wanted =
          scores_.row(r) < scores_.rows_in_use() && (whole_rows || (pending >> r & 1) != 0);
      const Real row_sum = normaliser.row_sum(r);
      // Under a foreseen peak a total may be too small to have a reciprocal.
      const Real lift = decodes && row_sum < Real{0x1p-90} ? Real{0x1p88} : 1;
      const Real factor = row_sum == 0 ? 0 : 1 / (row_sum * lift * value_scale<Real>(retry));
      Real zero_if_finite = 0;
      Out values[Mma::features];
      HEED_DETAIL_UNROLL
      for (int f = 0; f < Mma::features; ++f) {
        values[f] = static_cast<Out>(out[r][f] * lift * factor);
        zero_if_finite += 0 * out[r][f];
      }
      write_row<Mma>(arch_, output(), query(r), values, wanted, whole_rows);
      // A row with a NaN score stays NaN.
      if (wanted && is_nan(zero_if_finite) && !is_nan(row_sum)) non_finite |= 1U << r;
    }
    return non_finite;
  }

  /// The scores are computed twice, as the output may be too narrow to hold them in between.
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
    std::int64_t unwritten = problem_.keys();  // the columns before this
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
      problem_.write_statistics(task_.pairs.batches.begin, output_head(), query(r),
                                in_use ? softmax.row_max(r) : -largest_finite<Real>,
                                in_use ? softmax.sum_relative_to_max(r) : 0);
    }
  }

  /// The team sets part of the output to one value.
  HEED_DETAIL_KERNEL void fill(Range queries, Range columns, Real value) const {
    const Head<Out> to = output();
    HEED_DETAIL_ROLLED
    for (std::int64_t row = queries.begin + arch_.warp(); row < queries.end; row += Mma::warps) {
      HEED_DETAIL_ROLLED
      for (std::int64_t column = columns.begin + opaque(arch_.lane()); column < columns.end;
           column += Mma::lanes) {
        arch_.write(to.at(row, column), static_cast<Out>(value));
      }
    }
  }

  // In decoding, the output holds parts, and has a head for each of K's.

  HEED_DETAIL_KERNEL std::int64_t query(int r) const {
    return (decodes ? task_.first_partial : task_.pairs.queries.begin) +
           arch_.warp() * Mma::warp_rows + Mma::row(opaque(arch_.lane()), r);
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

/// What a launch runs for each task of the prompts.
template <class Mma, class Fused, class Traits>
struct PrefillTeam {
  HEED_DETAIL_KERNEL void operator()(typename Mma::arch_type& arch, std::int64_t index) const {
    Forward<Mma, Fused, Traits>::run(
        arch, problem, fused, uniform(arch, task_of(problem, Mma::warps * Mma::warp_rows, index)));
  }

  Problem problem;
  Fused fused;
};

}  // namespace heed::detail::gpu
