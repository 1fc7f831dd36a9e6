#pragma once

// The two layers under the main loops, and what each must provide.
//
// The kernels use Kokkos's words for the hardware. A team is a thread block, scratch is its shared
// memory (AMD's LDS), and a warp on AMD is a wavefront. A chunk is 16 bytes, the widest access.
//
// An architecture (`Arch`) is one lane's view of the hardware: thin wrappers of instructions, with
// no knowledge of attention. The emulator replaces only this layer. Every architecture has
//
//   Arch(member, lanes, bytes)   from a Kokkos team member, its vector length and its scratch size
//   lane(), warp()               the thread's position in the team
//   barrier()                    __syncthreads
//   uniform(x)                   x, marked for the compiler as equal in all lanes of the warp
//   read, write, load, store     as in memory.hpp
//
// One whose MMA traits are `on_matrix_cores` also has shuffle_xor, any, ballot, sync_warp and exp2.
// Anything else, such as the matrix instruction, is between it and its own MMA traits.
//
// MMA traits (`Mma`) say which lane holds which entries of a matrix, and multiply them there. They
// have the types and constants of the concept below, and these static functions:
//
//   row(lane, r), key(lane, i),  which row of the warp, key of the tile and feature a lane's n-th
//   feature(lane, f)             is. Each must equal the lane's first plus lane 0's n-th
//   writes_scores(lane)          true in just one of the lanes that hold the same score
//   swizzle(row, byte)           the offset in a tile of a byte of one of its rows
//   load_queries                 the warp's rows of Q, from scratch into `Queries`
//   score                        S = Q K^T, for a tile of K in scratch
//   accumulate                   O += P V, for a tile of V in scratch
//   across_row                   a reduction over the lanes that share a row
//   any, any_in_mma_warps        a vote in the warp, and one among its `mma_warps`
//   start_copy, finish_copy      copy a chunk into scratch. `Staged` is carried between the two
//   await_copies                 waits for the thread's copies. Not needed with a producer
//   store_chunk                  stores a chunk from registers into a tile

#include "heed/detail/gpu/common/config.hpp"

namespace heed::detail::gpu {

template <class Mma>
concept MmaTraits = requires {
  typename Mma::arch_type;
  typename Mma::Element;  // of tiles in scratch
  typename Mma::Real;     // of scores and sums
  typename Mma::Queries;
  typename Mma::Staged;
  Mma::role;
  Mma::on_matrix_cores;

  // The team. Traits without a producer also give `min_blocks_per_sm`, for the launch bounds.
  Mma::warps;            // a decode launch may have fewer
  Mma::lanes;            // of a warp
  Mma::slices;           // hardware warps that act as one warp: see sliced_mma.hpp
  Mma::mma_warps;        // warps that issue a matrix instruction together
  Mma::warp_rows;        // query rows of a warp
  Mma::copying_threads;  // threads that copy tiles
  Mma::has_producer;     // whether those are extra warps: see sm90/prefill.hpp

  // Tiles in scratch.
  Mma::head_dim;   // after padding
  Mma::tile_keys;  // rows of a tile
  Mma::pitch;      // bytes from one row to the next
  Mma::buffers;    // pairs of a K tile and a V tile

  // A thread holds scores[rows][keys] and output[rows][features].
  Mma::rows;
  Mma::keys;
  Mma::features;
  Mma::adjacent_features;  // how many of a thread's features are consecutive
};

}  // namespace heed::detail::gpu
