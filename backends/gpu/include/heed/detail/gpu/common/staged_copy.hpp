#pragma once

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

/// The copies of a Form with no asynchronous ones: a chunk waits in registers while the tile before
/// it is worked on. It is stored in pieces of `Words`, the alignment of the form's rows.
template <class Machine, int Words>
struct StagedCopy {
  using Held = Chunk;

  HEED_DETAIL_KERNEL static Held start_copy(Machine& machine, const Chunk* from, bool valid,
                                            Address) {
    return valid ? machine.read(from) : Chunk{};
  }
  HEED_DETAIL_KERNEL static void finish_copy(Machine& machine, const Held& held, Address to) {
    store_chunk(machine, held, to);
  }
  HEED_DETAIL_KERNEL static void await_copies(Machine&) {}

  HEED_DETAIL_KERNEL static void store_chunk(Machine& machine, const Chunk& chunk, Address to) {
    HEED_DETAIL_UNROLL
    for (int first = 0; first < 4; first += Words) {
      Pack<std::uint32_t, Words> piece;
      HEED_DETAIL_UNROLL
      for (int i = 0; i < Words; ++i) piece.values[i] = chunk.values[first + i];
      machine.store(to + 4 * first, piece);
    }
  }
};

}  // namespace heed::detail::gpu
