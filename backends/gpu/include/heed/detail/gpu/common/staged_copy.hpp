#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The copy functions of MMA traits whose GPU has no asynchronous copy. A chunk is staged in
/// registers while the previous tile is computed. It is stored in pieces of `Words` words, the
/// alignment of a tile's rows.
template <class Arch, int Words>
struct StagedCopy {
  using Staged = Chunk;

  HEED_DETAIL_KERNEL static Staged start_copy(Arch& arch, const Chunk* from, bool valid, Address) {
    return valid ? arch.read(from) : Chunk{};
  }
  HEED_DETAIL_KERNEL static void finish_copy(Arch& arch, const Staged& staged, Address to) {
    store_chunk(arch, staged, to);
  }
  HEED_DETAIL_KERNEL static void await_copies(Arch&) {}

  HEED_DETAIL_KERNEL static void store_chunk(Arch& arch, const Chunk& chunk, Address to) {
    HEED_DETAIL_UNROLL
    for (int first = 0; first < 4; first += Words) {
      Pack<std::uint32_t, Words> piece;
      HEED_DETAIL_UNROLL
      for (int i = 0; i < Words; ++i) piece.values[i] = chunk.values[first + i];
      arch.store(to + 4 * first, piece);
    }
  }
};

}  // namespace heed::detail::gpu
