#pragma once

#include <cstdint>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"

namespace heed::detail::gpu {

/// Four lanes each have one word of four chunks. Afterwards each has one whole chunk.
template <class Machine>
HEED_DETAIL_KERNEL void transpose_words(Machine& machine, Chunk& words) {
  HEED_DETAIL_UNROLL
  for (int n = 0; n < 4; ++n) {
    const int distance = n / 2 + 1;
    const int first = n % 2 * (3 - distance);
    std::uint32_t& low = words.values[first];
    std::uint32_t& high = words.values[first + distance];
    const bool upper = (machine.lane() & distance) != 0;
    const std::uint32_t taken = machine.shuffle_xor(upper ? low : high, distance);
    low = upper ? taken : low;
    high = upper ? high : taken;
  }
}

/// Writes a lane's features of one row, if `wanted`, in the widest pieces that the layout allows. A
/// whole warp calls this. If `whole_rows`, the lanes of a row agree on `wanted`.
template <class Form, class Out>
HEED_DETAIL_KERNEL void write_row(typename Form::machine_type& machine, const Head<Out>& to,
                                  std::int64_t row, const Out (&values)[Form::features],
                                  bool wanted, bool whole_rows) {
  constexpr int adjacent_bytes = Form::adjacent_features * sizeof(Out);
  constexpr bool transposes = Form::on_matrix_cores && adjacent_bytes == 4;
  constexpr int run = transposes || adjacent_bytes > chunk_bytes ? chunk_bytes / sizeof(Out)
                                                                 : Form::adjacent_features;
  const int lane = opaque(machine.lane());
  if (whole_rows && to.is_in_packs_of(run)) {
    const int first = transposes ? lane % 4 * run : Form::feature(lane, 0);
    Out* const mine = to.packed_at(row, first);
    HEED_DETAIL_UNROLL
    for (int f = 0; f < Form::features; f += run) {
      Pack<Out, run> pack;
      HEED_DETAIL_UNROLL
      for (int i = 0; i < run; ++i) pack.values[i] = values[f + i];
      if constexpr (transposes) {
        auto words = bit_cast<Chunk>(pack);
        transpose_words(machine, words);
        pack = bit_cast<Pack<Out, run>>(words);
      }
      if (wanted && Form::feature(0, f) < to.width() - first)
        machine.write(reinterpret_cast<Pack<Out, run>*>(mine + Form::feature(0, f)), pack);
    }
  } else if (wanted) {
    const int first = Form::feature(lane, 0);
    Out* mine = to.at(row, first);
    HEED_DETAIL_UNROLL
    for (int f = 0; f < Form::features; ++f) {
      if (Form::feature(0, f) >= to.width() - first) return;
      if (f > 0) mine += (Form::feature(0, f) - Form::feature(0, f - 1)) * to.column_stride();
      machine.write(mine, values[f]);
    }
  }
}

}  // namespace heed::detail::gpu
