#pragma once

// The boundary between `explain` in the user's file, which reads types, and the code that is
// compiled once, which finds the words.

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/dsl/tree/text.hpp"
#include "heed/detail/reference/tiles/statistics.hpp"

namespace heed::detail {

/// A part of an expression that a kernel takes out of its loop.
struct HoistedSubtree {
  std::string text;
  Dependence dependence;
  bool memoised = false;  ///< for the whole call
};

/// A part of an expression that stays in the loop, and is slow there.
struct SlowSubtree {
  enum class Cause { gather, no_vectors, expensive };

  std::string text;
  Cause cause;
};

enum class FarTiles { not_in_question, skipped, reads_matrix, lacks_bounds };

struct CpuExplanation {
  cpu::KernelChoice choice{};  ///< for prompts, if there are any
  int threads = 1;
  bool optimised = true;  ///< whether the user's file is
  FarTiles far_tiles = FarTiles::not_in_question;
  std::vector<SlowSubtree> slow;
};

/// All but `chunk_bytes` is of the Form, if the kernel has one.
struct GpuExplanation {
  int chunk_bytes = 0;
  const char* matrix_instruction = nullptr;  ///< null for the portable form
  int head_dim = 0;
  int warps = 0;
  int lanes = 0;
};

/// A condition that bounds leave in doubt.
struct LooseCondition {
  /// The most telling is last.
  enum class Cause { none, intervals, table, no_bounds, score };

  std::string text;
  Cause cause = Cause::none;
};

struct Explanation {
  Problem problem;
  const char* space = "";
  std::vector<const char*> transforms[3];  ///< for each Side
  std::vector<std::string> score;  ///< a line for each stage, and for a pointwise normaliser
  std::vector<std::string> weight;
  std::string mask;
  std::string value_row;
  bool mask_reads_scores = false;

  std::vector<HoistedSubtree> hoisted;
  std::int64_t decoded_sequences = 0;
  bool on_cpu = false;  ///< which of the next two holds
  CpuExplanation cpu;
  GpuExplanation gpu;

  Tiling tiling;
  TileCounts counts;
  LooseCondition loose_condition;
};

/// Of an operand that runs alone.
struct OperandExplanation {
  Array operand;
  const char* space = "";
  std::vector<const char*> transforms;
  std::optional<cpu::KernelChoice> cpu;  ///< empty on a GPU
  int threads = 1;
};

/// The score before any stage.
Text source_text(const Problem& problem);

void write_explanation(const Explanation& explanation, std::ostream& to);
void write_explanation(const OperandExplanation& explanation, std::ostream& to);

}  // namespace heed::detail
