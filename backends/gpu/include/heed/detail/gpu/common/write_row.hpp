#pragma once

#include <cstdint>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"

namespace heed::detail::gpu {

/// A 4 by 4 transpose among four lanes. Before, each has one word of four chunks; after, each has
/// one whole chunk, which it can write with one store.
template <class Arch>
HEED_DETAIL_KERNEL void transpose_words(Arch& arch, Chunk& words) {
  HEED_DETAIL_UNROLL
  for (int n = 0; n < 4; ++n) {
    const int distance = n / 2 + 1;
    const int first = n % 2 * (3 - distance);
    std::uint32_t& low = words.values[first];
    std::uint32_t& high = words.values[first + distance];
    const bool upper = (arch.lane() & distance) != 0;
    const std::uint32_t taken = arch.shuffle_xor(upper ? low : high, distance);
    low = upper ? taken : low;
    high = upper ? high : taken;
  }
}

/// Where a lane's row lies, if that is not in the head that the whole warp is given.
struct OtherHead {
  HEED_DETAIL_KERNEL std::int64_t offset() const { return heads_on * stride; }

  std::int64_t heads_on = 0;
  std::int64_t stride = 0;
};

/// Multiplies, rounds and writes a lane's features of one row, if `wanted`, in the widest pieces
/// that the layout allows. A whole warp calls this, and on matrix cores the lanes of a row agree on
/// `wanted`. `IsInChunks` promises that rows are whole, aligned chunks, so that no other code is
/// compiled.
template <class Mma, bool IsInChunks = false, class Out, int RowAxis>
HEED_DETAIL_KERNEL void write_row(typename Mma::arch_type& arch, const Head<Out, RowAxis>& to,
                                  std::int64_t row,
                                  const typename Mma::Real (&values)[Mma::features],
                                  typename Mma::Real factor, bool wanted, OtherHead other = {}) {
  constexpr int adjacent_bytes = Mma::adjacent_features * sizeof(Out);
  constexpr bool transposes = Mma::on_matrix_cores && adjacent_bytes == 4;
  constexpr int run = transposes || adjacent_bytes > chunk_bytes ? chunk_bytes / sizeof(Out)
                                                                 : Mma::adjacent_features;
  const int lane = opaque(arch.lane());
  if (IsInChunks || (to.is_in_packs_of(run) && other.stride % run == 0)) {
    const int first = transposes ? lane % 4 * run : Mma::feature(lane, 0);
    Out* const mine = to.packed_at(row, first) + other.offset();
    HEED_DETAIL_UNROLL
    for (int f = 0; f < Mma::features; f += run) {
      typename Mma::Real products[run];
      HEED_DETAIL_UNROLL
      for (int i = 0; i < run; ++i) products[i] = values[f + i] * factor;
      Pack<Out, run> pack = rounded<Out, run>(products);
      if constexpr (transposes) {
        auto words = bit_cast<Chunk>(pack);
        transpose_words(arch, words);
        pack = bit_cast<Pack<Out, run>>(words);
      }
      if (wanted && Mma::feature(0, f) < to.columns() - first)
        arch.write(reinterpret_cast<Pack<Out, run>*>(mine + Mma::feature(0, f)), pack);
    }
  } else if (wanted) {
    const int first = Mma::feature(lane, 0);
    Out* mine = to.at(row, first) + other.offset();
    HEED_DETAIL_UNROLL
    for (int f = 0; f < Mma::features; ++f) {
      if (Mma::feature(0, f) >= to.columns() - first) return;
      if (f > 0) mine += (Mma::feature(0, f) - Mma::feature(0, f - 1)) * to.column_stride();
      arch.write(mine, static_cast<Out>(values[f] * factor));
    }
  }
}

}  // namespace heed::detail::gpu
