#pragma once

#include <cstddef>
#include <type_traits>

#include "heed/detail/core/backward/differentiate.hpp"
#include "heed/detail/core/backward/table_sums.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// Sums a thread's terms of the tables' gradients. It keeps no reference to the score fragments,
/// since the compiler cannot split an object that points into itself into registers.
template <class Mma, class Fragments, class Derived>
class TableTerms {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Scores = typename Fragments::Scores;

 public:
  HEED_DETAIL_KERNEL TableTerms(Arch& arch, const Derived& derived)
      : arch_(arch), derived_(derived) {}

  /// Adds the terms of the table reads in one Flow. `gradient` is the gradient of that flow's
  /// expression, and `scores` are the values of the expression's `score` input.
  template <Flow In>
  HEED_DETAIL_KERNEL void add(const Fragments& fragments, const Tile& tile, const Scores& gradient,
                              const Scores& scores) {
    for_each_read(derived_.tables, [&](const auto& read, [[maybe_unused]] std::size_t index) {
      if constexpr (std::remove_cvref_t<decltype(read)>::flow == In) {
        in_turn(read.sums, [&] {
          Fragments::for_each_pair([&](int r, int i) {
            const Point<Real> at = fragments.point(tile, r, i, scores[r][i]);
            const Real term = times(read.factor, at, gradient[r][i]);
            if (term != 0) runs_[index].add(read.sums, value_of(read.entry, at), term);
          });
        });
      }
    });
  }

  HEED_DETAIL_KERNEL void finish() {
    for_each_read(derived_.tables, [&](const auto& read, std::size_t index) {
      in_turn(read.sums, [&] { runs_[index].end(read.sums); });
    });
  }

 private:
  /// Calls `add`. The lanes of a row take turns if they could add to the same entry and its sum is
  /// not exact, so that the order of the additions is fixed.
  template <class Add>
  HEED_DETAIL_KERNEL void in_turn(const TableSums& sums, const Add& add) const {
    if (!sums.wanted()) return;
    if constexpr (Mma::on_matrix_cores) {
      const int turns = sums.exact || sums.by_key ? 1 : Mma::tile_keys / Mma::keys;
      HEED_DETAIL_ROLLED
      for (int turn = 0; turn < turns; ++turn) {
        if (turns == 1 || Mma::key(arch_.lane(), 0) == turn * Mma::adjacent_features) add();
        arch_.sync_warp();
      }
    } else if (Mma::writes_scores(arch_.lane())) {
      add();
    }
  }

  Arch& arch_;

  const Derived& derived_;
  TermRun<Real> runs_[Derived::table_count + 1];
};

}  // namespace heed::detail::gpu
