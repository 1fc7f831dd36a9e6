#pragma once

// The terms of the tables' gradients. What a look-up's entry depends on says which pairs share it,
// and on matrix cores those are summed in a fixed order before anything leaves the warp:
//
//   nothing but the head   over the whole task
//   the row                along the row, over the whole task
//   the column             down each column of a tile
//   the distance           along each diagonal of a tile; or as the first kind, over the tiles in
//                          which bounds show that the entry is constant, as beyond a clipped table

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "heed/detail/core/backward/differentiate.hpp"
#include "heed/detail/core/backward/table_sums.hpp"
#include "heed/detail/gpu/backward/shared_rows.hpp"
#include "heed/detail/gpu/common/columns.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/hoisting.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// It keeps no reference to the score fragments, since the compiler cannot split an object that
/// points into itself into registers. If `Transposed`, rows are keys, and all sums must be exact.
template <class Mma, class Derived, bool Transposed>
class TableTerms {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Terms = Real[Mma::rows][Mma::keys];
  static constexpr int last_row = Mma::warp_rows - 1;
  static constexpr int diagonals = Mma::tile_keys + last_row;
  static constexpr Dependence of_rows = Transposed ? Dependence::key : Dependence::query;

 public:
  /// A warp's line of scratch, for the sums of a tile's columns or diagonals.
  static constexpr int warp_bytes = Derived::table_count > 0 && Mma::on_matrix_cores
                                        ? round_up(diagonals* std::int64_t{sizeof(Real)},
                                                   chunk_bytes)
                                        : 0;

  /// `copy` is as in shared_rows.hpp.
  HEED_DETAIL_KERNEL TableTerms(Arch& arch, const Derived& derived, Address line, int copy = 0)
      : arch_(arch), derived_(derived), line_(line), copy_(copy) {}

  HEED_DETAIL_KERNEL void enable(bool enabled) { enabled_ = enabled; }

  /// Adds the terms of the look-ups in one Flow. `gradient` is that of the flow's expression, and
  /// `score_at(r, i)` its `score` input. A whole warp calls this.
  template <Flow In, class Fragments, class ScoreAt>
  HEED_DETAIL_KERNEL void add(const Fragments& fragments, const Tile& tile, const Terms& gradient,
                              const ScoreAt& score_at) {
    for_each_read(derived_.tables, [&](const auto& read, [[maybe_unused]] std::size_t index) {
      if constexpr (std::remove_cvref_t<decltype(read)>::flow == In) {
        if (!enabled_ || !read.sums.wanted()) return;
        const auto point_at = [&](int r, int i) {
          return fragments.point(tile, r, i, score_at(r, i));
        };
        const auto term_at = [&](int r, int i) {
          return times(read.factor, point_at(r, i), gradient[r][i]);
        };
        constexpr Dependence shared = sharing<decltype(read.entry)>();
        if constexpr (shared == Dependence::pair) {
          add_pairs<Fragments>(read, runs_[index], point_at, term_at);
        } else if constexpr (shared == of_rows) {
          Fragments::for_each_pair([&](int r, int i) { row_sums_[index][r] += term_at(r, i); });
        } else if (is_constant(read.entry, fragments, tile)) {
          Run& run = warp_runs_[index];
          const std::int64_t entry = value_of(read.entry, point(fragments, tile, 0, 0));
          if (entry != run.entry) end(read, run);
          run.entry = entry;
          Fragments::for_each_pair([&](int r, int i) { run.sum += term_at(r, i); });
        } else if constexpr (shared == Dependence::distance) {
          sum_diagonals(term_at);
          add_line(read, fragments, tile, -last_row);
        } else if constexpr (shared != Dependence::nothing) {
          sum_columns(term_at);
          add_line(read, fragments, tile, 0);
        }
      }
    });
  }

  /// Adds what is still in registers. It must be called before the head changes.
  template <class Fragments>
  HEED_DETAIL_KERNEL void finish(const Fragments& fragments) {
    for_each_read(derived_.tables, [&](const auto& read, std::size_t index) {
      if (!enabled_ || !read.sums.wanted()) return;
      constexpr Dependence shared = sharing<decltype(read.entry)>();
      if constexpr (shared == Dependence::pair) {
        in_turn(read.sums, [&] { runs_[index].end(sums_of(read)); });
      } else if constexpr (shared == of_rows) {
        HEED_DETAIL_UNROLL
        for (int r = 0; r < Mma::rows; ++r) {
          const Real sum = Mma::across_row(arch_, row_sums_[index][r], Plus{});
          row_sums_[index][r] = 0;
          if (sum != 0 && Mma::key(arch_.lane(), 0) == 0)
            add_term(sums_of(read), value_of(read.entry, fragments.point(Tile{}, r, 0, 0)), sum);
        }
      } else {
        end(read, warp_runs_[index]);
      }
    });
  }

 private:
  struct Plus {
    HEED_DETAIL_KERNEL Real operator()(Real a, Real b) const { return a + b; }
  };

  /// A thread's share of the terms of an entry that its whole warp adds to.
  struct Run {
    std::int64_t entry = 0;
    Real sum = 0;
  };

  /// Plain Kokkos has no shuffle, so there each pair counts as alone.
  template <class Entry>
  static consteval Dependence sharing() {
    constexpr Dependence found = dependence_of<std::remove_cvref_t<Entry>>();
    if (!Mma::on_matrix_cores) return Dependence::pair;
    if (!is_gathering<Mma>) return found;
    // Gathered rows differ in their heads, and gathered keys have no pattern.
    return found == Dependence::nothing || found == of_rows ? of_rows : Dependence::pair;
  }

  HEED_DETAIL_KERNEL TableSums sums_of(const auto& read) const {
    return copy_of<Real>(read.sums, copy_);
  }

  /// At a row of the warp.
  template <class Fragments>
  HEED_DETAIL_KERNEL Point<Real> point(const Fragments& fragments, const Tile& tile, int row,
                                       int column) const {
    return fragments.point_at(tile, arch_.warp() * Mma::warp_rows + row, column);
  }

  /// Whether all the warp's pairs of a tile have the same entry.
  template <class Fragments, class... Indices>
  HEED_DETAIL_KERNEL bool is_constant(
      [[maybe_unused]] const Node<std::int64_t, EntryPlace, Indices...>& entry,
      [[maybe_unused]] const Fragments& fragments, [[maybe_unused]] const Tile& tile) const {
    using Entry = Node<std::int64_t, EntryPlace, Indices...>;
    if constexpr (dependence_of<Entry>() != Dependence::distance || looks_up_positions<Entry>) {
      return dependence_of<Entry>() == Dependence::nothing;
    } else {
      const Point<Real> first = point(fragments, tile, 0, 0);
      const Point<Real> last = point(fragments, tile, last_row, Mma::tile_keys - 1);
      Box<Real> box{};
      bool constant = true;
      HEED_DETAIL_UNROLL
      for (int n = 0; n < static_cast<int>(Input::score); ++n) {
        box.integers[n] = {first.integers[n], last.integers[n]};
        constant = both(constant, first.integers[n] <= last.integers[n]);  // or a position wrapped
      }
      const auto is_one = [&](const auto& index) {
        if constexpr (dependence_of<std::remove_cvref_t<decltype(index)>>() ==
                      Dependence::nothing) {
          return true;
        } else {
          const auto bounds = bounds_of(index, box);
          return bounds.lo == bounds.hi;
        }
      };
      return (constant && ... && is_one(child<Indices::index>(entry)));
    }
  }

  HEED_DETAIL_KERNEL void end(const auto& read, Run& run) const {
    const Real sum = Mma::across_column(arch_, Mma::across_row(arch_, run.sum, Plus{}));
    if (sum != 0 && arch_.lane() == 0) add_term(read.sums, run.entry, sum);
    run.sum = 0;
  }

  /// `distance` is a column of the tile minus a row of the warp.
  HEED_DETAIL_KERNEL Address in_line(int distance) const {
    return line_ + (last_row + distance) * int{sizeof(Real)};
  }

  template <class TermAt>
  HEED_DETAIL_KERNEL void sum_columns(const TermAt& term_at) const {
    HEED_DETAIL_UNROLL
    for (int i = 0; i < Mma::keys; ++i) {
      Real sum = 0;
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) sum += term_at(r, i);
      sum = Mma::across_column(arch_, sum);
      if (Mma::row(arch_.lane(), 0) == 0) arch_.store(in_line(Mma::key(arch_.lane(), i)), sum);
    }
  }

  /// A fragment is made of square blocks, and a lane has the same places in each. So it first sums
  /// those along the blocks' diagonals. Then the columns of a block take turns to add to the line,
  /// as no two lanes share a diagonal within one column.
  template <class TermAt>
  HEED_DETAIL_KERNEL void sum_diagonals(const TermAt& term_at) const {
    constexpr int run = Mma::adjacent_features;
    constexpr int blocks = Mma::keys / run;
    constexpr int side = Mma::tile_keys / blocks;
    const int lane = opaque(arch_.lane());
    Real folded[run][blocks + Mma::rows - 1] = {};
    HEED_DETAIL_UNROLL
    for (int n = 0; n < Mma::rows * Mma::keys; ++n) {
      const int r = n / Mma::keys;
      const int i = n % Mma::keys;
      folded[i % run][i / run + Mma::rows - 1 - r] += term_at(r, i);
    }
    HEED_DETAIL_ROLLED
    for (int n = lane; n < diagonals; n += Mma::lanes) arch_.store(in_line(n - last_row), Real{0});
    const Address first = in_line(Mma::key(lane, 0) - Mma::row(lane, Mma::rows - 1));
    HEED_DETAIL_ROLLED
    for (int column = 0; column < side; column += run) {
      HEED_DETAIL_UNROLL
      for (int i = 0; i < run; ++i) {
        arch_.sync_warp();
        if (Mma::key(lane, 0) != column) continue;
        HEED_DETAIL_UNROLL
        for (int block = 0; block < blocks + Mma::rows - 1; ++block) {
          const Address sum = first + (block * side + i) * int{sizeof(Real)};
          arch_.store(sum, arch_.template load<Real>(sum) + folded[i][block]);
        }
      }
    }
  }

  /// Adds the line's sums to their entries, from one distance on.
  template <class Fragments>
  HEED_DETAIL_KERNEL void add_line(const auto& read, const Fragments& fragments, const Tile& tile,
                                   int least) const {
    arch_.sync_warp();
    HEED_DETAIL_ROLLED
    for (int distance = least + opaque(arch_.lane()); distance < Mma::tile_keys;
         distance += Mma::lanes) {
      const Real sum = arch_.template load<Real>(in_line(distance));
      if (sum == 0) continue;
      const Point<Real> at = point(fragments, tile, max(-distance, 0), max(distance, 0));
      add_term(read.sums, value_of(read.entry, at), sum);
    }
    arch_.sync_warp();
  }

  template <class Fragments, class PointAt, class TermAt>
  HEED_DETAIL_KERNEL void add_pairs(const auto& read, TermRun<Real>& run, const PointAt& point_at,
                                    const TermAt& term_at) const {
    const TableSums sums = sums_of(read);
    if (Transposed || !Mma::on_matrix_cores || sums.exact || !sums.by_key) {
      return in_turn(sums, [&] {
        Fragments::for_each_pair([&](int r, int i) {
          const Real term = term_at(r, i);
          if (term != 0) run.add(sums, value_of(read.entry, point_at(r, i)), term);
        });
      });
    }
    // Each pair has an entry of its own, so several can be loaded before any is stored.
    constexpr int batch = Mma::keys % 8 == 0 ? 8 : Mma::keys % 4 == 0 ? 4 : 1;
    HEED_DETAIL_UNROLL
    for (int first = 0; first < Mma::rows * Mma::keys; first += batch) {
      Real* entries[batch];
      Real values[batch];
      HEED_DETAIL_UNROLL
      for (int n = 0; n < batch; ++n) {
        const int r = first / Mma::keys;
        const int i = first % Mma::keys + n;
        values[n] = term_at(r, i);
        entries[n] = values[n] == 0
                         ? nullptr
                         : static_cast<Real*>(sums.data) + value_of(read.entry, point_at(r, i));
        if (entries[n] != nullptr) values[n] += *entries[n];
      }
      HEED_DETAIL_UNROLL
      for (int n = 0; n < batch; ++n) {
        if (entries[n] != nullptr) *entries[n] = values[n];
      }
    }
  }

  /// Calls `add`. The lanes of a row take turns if they could add to the same entry and its sum is
  /// not exact, so that the order of the additions is fixed.
  template <class Add>
  HEED_DETAIL_KERNEL void in_turn([[maybe_unused]] const TableSums& sums, const Add& add) const {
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
  Address line_;
  int copy_;
  bool enabled_ = true;
  // A look-up uses one of these three, and the compiler drops the others.
  TermRun<Real> runs_[Derived::table_count + 1];
  Run warp_runs_[Derived::table_count + 1];
  Real row_sums_[Derived::table_count + 1][Mma::rows] = {};
};

}  // namespace heed::detail::gpu
