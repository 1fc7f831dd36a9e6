#pragma once

// The boundary between a pipeline's own code, compiled in the user's file, and the tile loop and
// arithmetic, compiled once into the library.

#include <cstddef>
#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/core/tile_walk.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"

namespace heed::detail::cpu {

/// The instruction sets for which a pipeline's expressions are compiled. `baseline` is whatever the
/// user's file is compiled for, in vectors of 16 bytes.
enum class Isa { baseline, avx2, avx512 };

/// Which axis of a tile lies along the vector lanes. The other gives its lines.
enum class Lanes { queries, keys };

/// The largest tile: a task's query rows with one run of keys. Queries lie along the lanes, except
/// in decoding, and from given scores straight to scores.
template <Lanes Axis>
inline constexpr int max_lanes = Axis == Lanes::queries ? 768 : 2048;
template <Lanes Axis>
inline constexpr int max_lines = Axis == Lanes::queries ? 128 : 64;

/// The most lanes in any vector.
inline constexpr int widest_vector = 16;

/// The scores of part of a tile, and where to put a function of them, which may be the same place.
/// Each line is padded to whole vectors.
template <class Real>
struct SubTile {
  Range lines;  ///< counted from the corner of the tile
  Range lanes;
  const Real* in;
  std::int64_t in_pitch;
  Real* out;
  std::int64_t out_pitch;
};

/// A pipeline's own expression. It is prepared for a tile, into `bytes` of scratch, and then
/// applied to any parts of that tile.
template <class Real>
struct TileFunction {
  const void* tree = nullptr;
  std::size_t bytes = 0;
  void (*prepare)(const void* tree, const Region& tile, Isa isa, void* prepared) = nullptr;
  void (*apply)(const void* prepared, const SubTile<Real>& sub_tile, Isa isa) = nullptr;
};

/// The steps of an operand. They are prepared once, into `bytes` of scratch, and then applied to
/// any of its rows, in place.
template <class Real>
struct RowFunction {
  const void* transforms = nullptr;
  std::size_t bytes = 0;
  void (*prepare)(const void* transforms, void* prepared) = nullptr;
  void (*apply)(const void* prepared, const Tokens& tokens, Real* rows, std::int64_t pitch,
                Isa isa) = nullptr;
};

/// All that the kernel knows of a pipeline's stages. A function that it lacks is empty.
template <class Real>
struct FormulaFunctions {
  RowFunction<Real> transforms[3];  ///< for each Side
  TileFunction<Real> modify;        ///< gives the final scores
  TileFunction<Real> mask;          ///< gives 1 for a kept pair and else 0
  TileFunction<Real> weight;        ///< gives the final weights
  TileFunction<Real> value_row;     ///< gives a row of Problem::value_table
  FunctionRef<Coverage(const Region&)> coverage;
  FunctionRef<Interval<std::int32_t>(const Region&)> value_row_bounds;
  /// Of the final scores, from those of the source. Only if far tiles may be worth skipping.
  FunctionRef<Interval<Real>(const Region&, Interval<Real>)> score_bounds;
  FunctionRef<void()> between_tasks;  ///< each thread calls it now and then
  bool mask_reads_scores = false;
  bool score_reads_key = false;
};

template <class Real>
struct TileOps;

/// How a problem is cut up. A task is a run of query rows of one head, and a block is as many of
/// them as go through the tile arithmetic together. Blocks and tiles do not depend on the number of
/// threads, and so neither does any bit of the result.
struct Plan {
  std::int64_t block_rows = 0;
  std::int64_t tile_keys = 0;
  std::int64_t blocks_per_head = 0;
  std::int64_t tasks_per_head = 1;
  std::int64_t task_blocks = 0;  ///< the most in a task
  std::int64_t tasks = 0;
};

/// What a Kernel chose for its problem and this machine.
struct KernelChoice {
  const char* worker;
  const char* target;  ///< Highway's name for the instruction set of the tile arithmetic
  Isa isa;
  std::int64_t lanes;  ///< in a vector
  Plan plan;
};

}  // namespace heed::detail::cpu
