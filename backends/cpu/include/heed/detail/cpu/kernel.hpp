#pragma once

// What all CPU kernels share with their callers. This is the boundary between a pipeline's own
// code, compiled in the user's file, and the tile loops and arithmetic, compiled once into the
// library.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::cpu {

/// The instruction sets for which a pipeline's expressions are compiled. `baseline` is whatever the
/// user's file is compiled for, in vectors of 16 bytes.
enum class Isa { baseline, avx2, avx512 };

/// Which axis of a tile lies along the vector lanes. An index on the other axis is a "line".
/// Queries lie along the lanes, except in decode and from given scores straight to scores. In a
/// GatheredTile they do too, and each lane has a head of its own.
enum class Lanes { queries, keys, gathered };

/// The largest tile, which sizes the arrays of hoisted values. With queries along the lanes, it is
/// a task of 16 blocks of 48 rows, by 128 keys, for which a block's scores stay in L1. With keys
/// along the lanes, the lines must hold a decoded sequence's queries, and the lanes are a long
/// stretch of a row of given scores. A gathered tile is one block of rows.
template <Lanes Axis>
inline constexpr int max_lanes = Axis == Lanes::queries ? 768
                                 : Axis == Lanes::keys  ? 2048
                                                        : 48;
template <Lanes Axis>
inline constexpr int max_lines = Axis == Lanes::queries ? 128
                                 : Axis == Lanes::keys  ? 64
                                                        : 256;

/// The most keys in a tile of prefill, or of the backward pass.
inline constexpr int max_tile_keys = max_lines<Lanes::queries>;

/// The most lanes in any vector: the floats of AVX-512.
inline constexpr int widest_vector = 16;

inline constexpr std::int64_t cache_line = 64;

/// Any rows of one sequence and KV head, with any keys. The Region is the least that holds them.
struct GatheredTile : Region {
  std::span<const std::int32_t> lane_heads;
  std::span<const std::int32_t> lane_queries;
  std::span<const std::int32_t> line_keys;
};

/// The input and output of a TileFunction on part of a tile. `in` holds scores, and `out` may be
/// the same memory. Each line is padded to whole vectors.
template <class Real>
struct SubTile {
  Range lines;  ///< counted from the corner of the tile
  Range lanes;
  const Real* in;
  std::int64_t in_pitch;
  Real* out;
  std::int64_t out_pitch;
};

/// One of a pipeline's expressions, with its type erased. `prepare` hoists it for a tile, into
/// `bytes` of scratch, and `apply` then evaluates it on any part of that tile.
template <class Real>
struct TileFunction {
  const void* tree = nullptr;
  std::size_t bytes = 0;
  void (*prepare)(const void* tree, const Region& tile, Isa isa, void* prepared) = nullptr;
  void (*apply)(const void* prepared, const SubTile<Real>& sub_tile, Isa isa) = nullptr;
};

/// Some rows of one head of an operand, in scratch.
template <class Real>
struct RowsOfHead {
  Tokens tokens;
  std::int64_t head;
  int head_dim;
  Real* data;
  std::int64_t pitch;
};

/// An operand's transforms, with their types erased. `prepare` runs once, into `bytes` of scratch,
/// and `apply` then transforms any rows in place.
template <class Real>
struct RowFunction {
  const void* transforms = nullptr;
  std::size_t bytes = 0;
  void (*prepare)(const void* transforms, void* prepared) = nullptr;
  void (*apply)(const void* prepared, const RowsOfHead<Real>& rows, Isa isa) = nullptr;
};

/// All that a kernel knows of a pipeline's stages. A function that the pipeline lacks is empty.
template <class Real>
struct FormulaFunctions {
  RowFunction<Real> transforms[3];  ///< for each Side
  TileFunction<Real> modify;        ///< gives the final scores
  TileFunction<Real> mask;          ///< gives 1 for a kept pair and else 0
  TileFunction<Real> weight;        ///< gives the final weights
  TileFunction<Real> value_row;     ///< gives the value term's row of Problem::value_table
  FunctionRef<Coverage(const Region&)> coverage;
  FunctionRef<Interval<std::int32_t>(const Region&)> value_row_bounds;
  /// Bounds on the final scores, from bounds on the raw scores. It is set only if negligible tiles
  /// may be worth skipping.
  FunctionRef<Interval<Real>(const Region&, Interval<Real>)> score_bounds;
  FunctionRef<void()> between_tasks;  ///< each thread calls it before each task
  bool mask_reads_scores = false;
  bool score_reads_key = false;

  /// Whether the output is just the normaliser's weights times V, with no stage between them.
  bool has_plain_value_product() const {
    return weight.tree == nullptr && value_row.tree == nullptr;
  }
};

template <class Real>
struct TileOps;

/// How a problem is cut up. A task is a thread's unit of work: a run of query rows of one head. A
/// block is the rows that go through the tile arithmetic together. Blocks and tiles do not depend
/// on the number of threads, so no bit of the result does either.
struct Plan {
  std::int64_t block_rows = 0;
  std::int64_t tile_keys = 0;
  std::int64_t blocks_per_head = 0;
  std::int64_t tasks_per_head = 1;
  std::int64_t task_blocks = 0;  ///< the most blocks in a task
  std::int64_t tasks = 0;
};

/// The next task to claim. It has a cache line of its own, so that a claim does not take the plan
/// out of the other cores' caches.
struct alignas(cache_line) TaskCounter : std::atomic<std::int64_t> {
  using atomic::atomic;
};

/// What a kernel chose for its problem and this machine, as `explain` reports it.
struct KernelChoice {
  const char* worker;
  const char* target;  ///< Highway's name for the instruction set of the tile arithmetic
  Isa isa;
  std::int64_t lanes;  ///< in a vector
  Plan plan;
};

}  // namespace heed::detail::cpu
