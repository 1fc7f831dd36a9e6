#pragma once

// What `explain` finds out about a call, as plain data. Templates in the user's file fill it in,
// and src/explain/, which is compiled once, turns it into text.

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

/// A subtree of an expression that a kernel hoists out of its loop over pairs.
struct HoistedSubtree {
  std::string text;
  Dependence dependence;
  bool memoised = false;  ///< whether its values are cached for the whole call
};

/// A subtree of an expression that stays in the loop over pairs, and is slow there.
struct SlowSubtree {
  enum class Cause { gather, no_vectors, expensive };

  std::string text;
  Cause cause;
};

/// Whether the CPU kernel skips tiles whose weights are negligible, or why it cannot.
enum class FarTiles { not_in_question, skipped, reads_matrix, lacks_bounds };

struct CpuExplanation {
  cpu::KernelChoice choice{};  ///< the prefill kernel's, if any sequence needs that
  int threads = 1;
  bool optimised = true;  ///< whether the user's file is compiled with optimisation
  FarTiles far_tiles = FarTiles::not_in_question;
  std::vector<SlowSubtree> slow;
};

/// All but `chunk_bytes` comes from the kernel's MMA traits, and is 0 for a kernel that has none.
struct GpuExplanation {
  int chunk_bytes = 0;
  const char* matrix_instruction = nullptr;  ///< null if matrix cores are not used
  int head_dim = 0;
  int warps = 0;
  int lanes = 0;
  bool transforms_queries = false;  ///< whether the kernel applies the stages on Q itself
};

/// A condition of a mask whose bounds leave tiles undecided, and the likely reason.
struct LooseCondition {
  /// In rising order of priority for the report.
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
  std::int64_t gathering_heads = 0;  ///< that share gathered keys, if the kernel gathers
  bool on_cpu = false;               ///< whether `cpu` or `gpu` is filled in
  CpuExplanation cpu;
  GpuExplanation gpu;

  Tiling tiling;
  TileCounts counts;
  LooseCondition loose_condition;
};

/// The explanation of an operand with stages that runs alone, such as `k | rope`.
struct OperandExplanation {
  Array operand;
  const char* space = "";
  std::vector<const char*> transforms;
  std::optional<CpuExplanation> cpu;  ///< empty on a GPU
};

/// The score before any stage.
Text source_text(const Problem& problem);

void write_explanation(const Explanation& explanation, std::ostream& to);
void write_explanation(const OperandExplanation& explanation, std::ostream& to);

}  // namespace heed::detail
