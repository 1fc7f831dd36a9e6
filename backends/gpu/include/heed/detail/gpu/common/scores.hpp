#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/normalisers.hpp"
#include "heed/detail/gpu/common/score_function.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// A thread's fragment of the final scores for one tile: Q K^T, or the given scores, with the
/// formula applied in registers. If `Transposed`, the team's rows are keys, and a Tile's "keys" are
/// queries.
template <class Mma, class Fused, class Traits, bool Transposed = false>
class ScoreFragments {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Normaliser = NormaliserFor<Mma, Fused, Traits>;

  static constexpr bool given_scores = Traits::given_scores;
  static constexpr bool stacked = Mma::role == Role::decode || (is_gathering<Mma> && !Transposed);
  static constexpr Real masked = Normaliser::masked_score;
  static constexpr bool mask_reads_scores = reads<typename Fused::mask_type, Input::score>;
  /// Whether the score's outer factor, such as the scale, may be left for the softmax to fold into
  /// its exponent. That saves a multiplication for each pair.
  static constexpr bool may_defer =
      (Mma::role == Role::prefill || requires { Mma::producer_registers; }) &&
      rounds_weights<Mma> && !given_scores && Traits::stop == Stop::output &&
      Normaliser::is_softmax;

 public:
  using Scores = Real[Mma::rows][Mma::keys];

  /// A bit for each of the thread's pairs.
  using Kept = std::conditional_t<Mma::rows * Mma::keys <= 32, std::uint32_t, std::uint64_t>;
  static_assert(Mma::rows * Mma::keys <= 64);

  HEED_DETAIL_KERNEL ScoreFragments(Arch& arch, const Problem& problem, const Fused& fused,
                                    const Task& task)
      : arch_(arch),
        problem_(problem),
        fused_(fused),
        task_(task),
        pairs_(task.pairs),
        scale_(given_scores ? 1 : static_cast<Real>(problem.scale)),
        function_(arch, fused.score, scale_) {
    bind();
  }

  /// Works out what is constant in each row. Call it again if the task's head changes.
  HEED_DETAIL_KERNEL void bind() {
    if (pairs_.empty()) return;  // a table may then be empty, and have no memory on the device
    function_.bind([&](int r) { return point(Tile{}, r, 0, 0); });
  }

  /// The factor that the final scores still lack.
  HEED_DETAIL_KERNEL Real unit() const { return defers() ? function_.outer_factor() : 1; }

  /// What the source gives for a product of Q and K.
  HEED_DETAIL_KERNEL Real scaled(Real product) const { return product * scale_; }

  /// The row within the team of the thread's row r.
  HEED_DETAIL_KERNEL int row(int r) const {
    return arch_.warp() * Mma::warp_rows + Mma::row(arch_.lane(), r);
  }
  HEED_DETAIL_KERNEL int rows_in_use() const {
    return stacked ? task_.rows
                   : static_cast<int>((Transposed ? pairs_.keys : pairs_.queries).size());
  }

  /// The head of the thread's row r.
  HEED_DETAIL_KERNEL int head(int r) const {
    return static_cast<int>(pairs_.heads.begin) +
           (stacked ? stacked_row(r) % item_height() / stack_height() : 0);
  }

  /// The warp's own rows: in registers, or where they lie in scratch.
  HEED_DETAIL_KERNEL typename Mma::Queries& own_rows() { return queries_; }

  /// Computes the final scores of a tile, in multiples of `unit`. Returns false, without computing
  /// the product, if the warps that multiply together keep no pair.
  HEED_DETAIL_KERNEL bool compute(const Tile& tile, Address buffer, Scores& s) const {
    Kept kept = 0;
    if (!multiply(tile, buffer, s, kept)) return false;
    modify(tile, buffer, kept, s);
    return true;
  }

  /// The first half of `compute`: the products, and for a partial tile, which pairs are kept.
  HEED_DETAIL_KERNEL bool multiply(const Tile& tile, Address buffer, Scores& s, Kept& kept) const {
    constexpr int together = Mma::mma_warps;
    if (arch_.warp() / together * together * Mma::warp_rows >= rows_in_use()) return false;
    kept = kept_pairs(tile);
    if (is_partial(tile) && !mask_reads_scores && !Mma::any_in_mma_warps(arch_, kept != 0))
      return false;
    if constexpr (given_scores) {
      load<typename Mma::Element>(problem_.scores, tile, s);
    } else {
      Mma::score(arch_, queries_, buffer, s);
    }
    return true;
  }

  /// Evaluates the mask on a partial tile, unless it reads the score. This comes before the
  /// product, while the registers of the scores are free.
  HEED_DETAIL_KERNEL Kept kept_pairs(const Tile& tile) const {
    if (mask_reads_scores || !is_partial(tile)) return 0;
    return evaluate_mask(tile, [](int, int) { return Real{0}; });
  }

  /// The second half of `compute`: applies the scale, the score expression and the mask.
  HEED_DETAIL_KERNEL void modify(const Tile& tile, Address buffer, Kept& kept, Scores& s) const {
    if (mask_reads_scores && is_partial(tile))
      kept = evaluate_mask(tile, [&](int r, int i) { return scaled(s[r][i]); });
    for_each_pair([&](int r, int i) {
      s[r][i] =
          function_.template value<may_defer>(place(arch_.lane(), tile, r, i), buffer, s[r][i]);
    });
    if (may_defer && !defers())
      for_each_pair([&](int r, int i) { s[r][i] *= function_.outer_factor(); });
    replace_masked(tile, kept, masked, s);
  }

  HEED_DETAIL_KERNEL static void replace_masked(const Tile& tile, Kept kept, Real by, Scores& s) {
    if (is_partial(tile))
      for_each_pair([&](int r, int i) { s[r][i] = (kept & bit(r, i)) != 0 ? s[r][i] : by; });
  }

  /// The thread's entries of a matrix of queries by keys, and 0 for pairs that are not in use.
  template <class Entry>
  HEED_DETAIL_KERNEL void load(const Array& matrix, const Tile& tile, Scores& s) const {
    const Head<const Entry> entries(matrix, pairs_.batches.begin, pairs_.heads.begin);
    for_each_pair([&](int r, int i) {
      s[r][i] = 0;
      if (!is_in_use(tile, r, i)) return;
      const std::int64_t column = tile.first_key + Mma::key(arch_.lane(), i);
      const Entry* entry = Transposed ? entries.at(column, pairs_.keys.begin + row(r))
                                      : entries.at(pairs_.queries.begin + row(r), column);
      s[r][i] = static_cast<Real>(arch_.read(entry));
    });
  }

  HEED_DETAIL_KERNEL bool is_in_use(const Tile& tile, int r, int i) const {
    return both(Mma::row(0, r) < rows_in_use() - row(0),
                Mma::key(0, i) < tile.keys - Mma::key(arch_.lane(), 0));
  }

  HEED_DETAIL_KERNEL Point<Real> point(const Tile& tile, int r, int i, Real score) const {
    Point<Real> at = place(arch_.lane(), tile, r, i).point();
    at.score = score;
    return at;
  }

  /// Takes a gradient of the final score back to the source's score. `derivative` is a tree, or
  /// One.
  template <class Tree>
  HEED_DETAIL_KERNEL Real through_score([[maybe_unused]] const Tree& derivative,
                                        [[maybe_unused]] const Tile& tile, [[maybe_unused]] int r,
                                        [[maybe_unused]] int i, [[maybe_unused]] Real product,
                                        Real gradient) const {
    if constexpr (std::same_as<Tree, One>) {
      return gradient;
    } else {
      const ScoreFunction<Mma, typename Fused::score_type, Transposed, Tree> function(
          arch_, derivative, scale_);
      return Chain::value(
          function.template value<false>(place(arch_.lane(), tile, r, i), 0, product), gradient);
    }
  }

  /// The least region that holds a tile's pairs, if its columns are keys.
  HEED_DETAIL_KERNEL Region region_of(const Tile& tile) const {
    const Range keys{tile.first_key, tile.first_key + tile.keys};
    return pairs_.with_keys(is_gathering<Mma> ? task_.columns.hull(keys) : keys);
  }

  /// The inputs at a row of the team and a column of the tile.
  HEED_DETAIL_KERNEL Point<Real> point_at(const Tile& tile, int row, int column) const {
    const std::int64_t across = std::int64_t{tile.first_key} + column;
    return Transposed ? pairs_.template point<Real>(across, pairs_.keys.begin + row)
                      : pairs_.template point<Real>(pairs_.queries.begin + row, across);
  }

  /// Applies the weight stages.
  HEED_DETAIL_KERNEL void reweight([[maybe_unused]] const Tile& tile,
                                   [[maybe_unused]] Scores& s) const {
    if constexpr (Fused::changes_weights) {
      for_each_pair(
          [&](int r, int i) { s[r][i] = value_of(fused_.weight, point(tile, r, i, s[r][i])); });
    }
  }

  template <class Visit>
  HEED_DETAIL_KERNEL static void for_each_pair(const Visit& visit) {
    HEED_DETAIL_UNROLL
    for (int n = 0; n < Mma::rows * Mma::keys; ++n) visit(n / Mma::keys, n % Mma::keys);
  }

 private:
  HEED_DETAIL_KERNEL static Kept bit(int r, int i) { return Kept{1} << (r * Mma::keys + i); }

  HEED_DETAIL_KERNEL static bool is_partial(const Tile& tile) {
    return !tile.full || tile.keys < Mma::tile_keys;
  }

  HEED_DETAIL_KERNEL bool defers() const {
    return may_defer && Normaliser::accepts_unit(problem_, function_.outer_factor());
  }

  HEED_DETAIL_KERNEL static int slot(int lane, const Tile& tile, int i) {
    return static_cast<int>(modular(tile.first_key) + Mma::key(lane, 0) + Mma::key(0, i));
  }

  /// The indices of pairs that are not in use may wrap, harmlessly.
  HEED_DETAIL_KERNEL PairPlace<Real> place(int lane, const Tile& tile, int r, int i) const {
    const std::int64_t first_row = (Transposed ? pairs_.keys : pairs_.queries).begin +
                                   (stacked ? stacked_row(r) % stack_height()
                                            : arch_.warp() * Mma::warp_rows + Mma::row(lane, 0));
    const std::int64_t first_column = is_gathering<Mma>
                                          ? task_.columns[slot(lane, tile, i)]
                                          : std::int64_t{tile.first_key} + Mma::key(lane, 0);
    Point<Real> origin = Transposed ? pairs_.template point<Real>(first_column, first_row)
                                    : pairs_.template point<Real>(first_row, first_column);
    origin[Input::head] = head(r);
    if constexpr (stacked) origin[Input::batch] += stacked_row(r) / item_height();
    const int down = stacked ? 0 : Mma::row(0, r);
    const int across = is_gathering<Mma> ? 0 : Mma::key(0, i);
    return {origin, Transposed ? across : down, Transposed ? down : across, r, i};
  }

  template <class ScoreAt>
  HEED_DETAIL_KERNEL Kept evaluate_mask(const Tile& tile, const ScoreAt& score_at) const {
    const int lane = opaque(arch_.lane());
    // A table is read for a few keys at a time, or the addresses would fill the registers.
    constexpr int run = Mma::keys % 4 == 0 ? 4 : 1;
    [[maybe_unused]] constexpr int unrolled =
        (looks_up_positions<typename Fused::mask_type> || reads_list<typename Fused::mask_type> ||
         is_gathering<Mma>) &&
                !mask_reads_scores
            ? 1
            : Mma::keys / run;
    Kept kept = 0;
    HEED_DETAIL_UNROLL_BY(unrolled)
    for (int first = 0; first < Mma::keys; first += run) {
      Kept of_run = 0;
      HEED_DETAIL_UNROLL
      for (int n = 0; n < Mma::rows * run; ++n) {
        PairPlace<Real> pair = place(lane, tile, n / run, n % run);
        if constexpr (is_gathering<Mma>) {
          if (task_.columns.repeats<Mma>(slot(lane, tile, first + n % run))) continue;
          pair = place(lane, tile, n / run, first + n % run);
        } else {
          (Transposed ? pair.queries_on : pair.keys_on) += Mma::key(0, first);
        }
        Point<Real> at = pair.point();
        at.score = score_at(n / run, first + n % run);
        if (value_of(fused_.mask, at)) of_run |= bit(n / run, n % run);
      }
      kept |= of_run << first;
    }
    if (tile.keys < Mma::tile_keys || rows_in_use() < team_rows<Mma>) kept &= pairs_in_use(tile);
    return kept;
  }

  HEED_DETAIL_KERNEL Kept pairs_in_use(const Tile& tile) const {
    Kept of_row = 0;
    HEED_DETAIL_ROLLED
    for (int i = 0; i < Mma::keys; ++i)
      of_row |= Kept{Mma::key(opaque(arch_.lane()), i) < tile.keys} << i;
    Kept kept = 0;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r)
      kept |= row(r) < rows_in_use() ? of_row << r * Mma::keys : 0;
    return kept;
  }

  /// In decode, the position of the thread's row r among the stacked queries. A row that is not in
  /// use gets that of the last row in use.
  HEED_DETAIL_KERNEL int stacked_row(int r) const {
    return task_.first_row + min(row(r), task_.rows - 1);
  }
  HEED_DETAIL_KERNEL int stack_height() const { return static_cast<int>(pairs_.queries.size()); }
  HEED_DETAIL_KERNEL int item_height() const {
    return static_cast<int>(pairs_.heads.size()) * stack_height();
  }

  Arch& arch_;
  const Problem& problem_;
  const Fused& fused_;
  const Task& task_;
  const Region& pairs_;
  Real scale_;
  ScoreFunction<Mma, typename Fused::score_type, Transposed> function_;
  typename Mma::Queries queries_ = {};
};

}  // namespace heed::detail::gpu
