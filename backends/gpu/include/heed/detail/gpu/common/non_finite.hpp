#pragma once

// The infinities and NaNs of V, for redo.hpp. They are taken out of each tile before its product,
// and afterwards added to just the rows in which their key has weight.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// It keeps its state in scratch, after the first buffer, so that it takes no registers from the
/// products.
template <class Mma, class Traits>
class NonFiniteValues {
  using Arch = typename Mma::arch_type;
  using T = typename Mma::Element;
  using Real = typename Mma::Real;
  using Layout = ScratchLayout<Mma>;

  /// A bit for each of a thread's features in one row: where +inf must be added, and where -inf. A
  /// NaN sets both.
  struct alignas(chunk_bytes) Infinities {
    std::uint64_t plus;
    std::uint64_t minus;
  };
  static_assert(Mma::features <= 64);

  /// A word for each key of a tile, which is not 0 if its row of V held such a value.
  static constexpr Address key_marks = Layout::first_buffer + Layout::buffer_bytes;
  static constexpr Address infinities = key_marks + round_up(4 * Mma::tile_keys, chunk_bytes);

 public:
  static constexpr int scratch_bytes =
      infinities + Mma::warps * Mma::lanes * Mma::rows * int{sizeof(Infinities)};

  /// `threads` is the size of the team.
  HEED_DETAIL_KERNEL NonFiniteValues(Arch& arch, const Problem& problem, const Task& task,
                                     int threads)
      : arch_(arch), problem_(problem), task_(task), threads_(threads) {
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) arch.store(of_row(r), Infinities{});
  }

  /// Zeroes such entries in a tile of V, and multiplies the others by `scale`. Every thread calls
  /// it.
  HEED_DETAIL_KERNEL void remove(Address tile, Real scale) const {
    using Values = typename Mma::ValueTile;
    const auto thread = static_cast<int>(opaque(thread_of<Mma>(arch_)));
    HEED_DETAIL_ROLLED
    for (int key = thread; key < Values::rows; key += threads_) arch_.store(key_marks + 4 * key, 0);
    arch_.barrier();
    HEED_DETAIL_ROLLED
    for (int n = thread; n < Values::rows * Values::columns; n += threads_) {
      const int key = n / Values::columns;
      const Address entry = tile + Values::offset(key, n % Values::columns);
      const auto x = static_cast<Real>(arch_.template load<T>(entry));
      arch_.store(entry, static_cast<T>(is_finite(x) ? x * scale : 0));
      if (!is_finite(x)) arch_.store(key_marks + 4 * key, 1);
    }
    arch_.barrier();
  }

  /// Notes which entries of the output give weight to an entry that `remove` zeroed.
  HEED_DETAIL_KERNEL void note(const Tile& tile,
                               const Real (&weights)[Mma::rows][Mma::keys]) const {
    HEED_DETAIL_ROLLED
    for (int key = 0; key < tile.keys; ++key) {
      if (arch_.template load<int>(key_marks + 4 * key) == 0) continue;
      const int from_mine = key - Mma::key(opaque(arch_.lane()), 0);
      // Bit r says that row r has a positive weight, and bit 16 + r a negative one.
      std::uint32_t signs = 0;
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        Real weight = 0;
        HEED_DETAIL_UNROLL
        for (int i = 0; i < Mma::keys; ++i)
          weight = Mma::key(0, i) == from_mine ? weights[r][i] : weight;
        if (weight != 0) signs |= (weight < 0 ? 1U << 16 : 1U) << r;
      }
      signs = Mma::across_row(arch_, signs, [](std::uint32_t a, std::uint32_t b) { return a | b; });
      if (signs != 0) note_key(tile.first_key + key, signs);
    }
  }

  HEED_DETAIL_KERNEL void add_to(Real (&out)[Mma::rows][Mma::features]) const {
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      const auto found = arch_.template load<Infinities>(of_row(r));
      HEED_DETAIL_UNROLL
      for (int f = 0; f < Mma::features; ++f) {
        if ((found.plus >> f & 1) != 0) out[r][f] += highest<Real>;
        if ((found.minus >> f & 1) != 0) out[r][f] += lowest<Real>;
      }
    }
  }

 private:
  HEED_DETAIL_KERNEL Address of_row(int r) const {
    return infinities + (opaque(thread_of<Mma>(arch_)) * Mma::rows + r) * int{sizeof(Infinities)};
  }

  HEED_DETAIL_KERNEL void note_key(int key, std::uint32_t signs) const {
    const auto v = cache_of<Mma, Traits, Side::values>(arch_, problem_,
                                                       with_opaque_head(task_.pairs), task_.columns)
                       .source();
    HEED_DETAIL_ROLLED
    for (int f = 0; f < Mma::features; ++f) {
      const int feature = Mma::feature(opaque(arch_.lane()), f);
      if (feature >= v.columns()) break;
      const auto x = static_cast<Real>(static_cast<T>(v.template entry<Real>(arch_, key, feature)));
      HEED_DETAIL_ROLLED
      for (int r = 0; r < Mma::rows && !is_finite(x); ++r) {
        if ((signs >> r & 0x10001) == 0) continue;
        const Real term = (signs >> r & 1) != 0 ? x : -x;
        auto found = arch_.template load<Infinities>(of_row(r));
        if (!(term < 0)) found.plus |= std::uint64_t{1} << f;
        if (!(term > 0)) found.minus |= std::uint64_t{1} << f;
        arch_.store(of_row(r), found);
      }
    }
  }

  Arch& arch_;
  const Problem& problem_;
  const Task& task_;
  int threads_;
};

}  // namespace heed::detail::gpu
