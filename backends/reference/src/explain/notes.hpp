#pragma once

// The "slow" notes of `explain`: each reason why a call is slower than it might be.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "heed/detail/reference/explain/explanation.hpp"
#include "heed/dsl/error.hpp"
#include "reference/src/number_text.hpp"

namespace heed::detail {

/// The note on an array whose last axis is not contiguous, or else nothing.
inline std::string stride_note(const char* name, const Array& array) {
  if (array.extent[3] <= 1 || array.stride[3] == 1 || array.size() == 0) return {};
  return concatenate({"The last axis of ", name, " has stride ", array.stride[3],
                      ", so it is read an entry at a time. In a heed::Tensor it is contiguous."});
}

/// The note on a CPU that runs the baseline instruction set, or else nothing.
inline std::string instruction_set_note([[maybe_unused]] const CpuExplanation& cpu) {
#if defined(__x86_64__)
  if (cpu.choice.isa == cpu::Isa::baseline) return "AVX2 is not available, so vectors are narrow.";
#endif
  return {};
}

/// The note on a kernel with fewer tasks than threads, or else nothing.
inline std::string idle_threads_note(const CpuExplanation& cpu) {
  if (cpu.choice.plan.tasks >= cpu.threads) return {};
  return concatenate({"Only ", cpu.choice.plan.tasks, " of ", cpu.threads,
                      " threads can work, as each takes a whole block of queries."});
}

inline constexpr const char* unoptimised_note =
    "This file is compiled without optimisation, so its stages are not vectorised. Use -O2.";

/// The notes on an operand that runs alone. Some may be empty.
inline std::vector<std::string> notes_on(const OperandExplanation& explanation) {
  if (!explanation.cpu) return {};
  const CpuExplanation& cpu = *explanation.cpu;
  std::vector<std::string> notes;
  if (!explanation.transforms.empty() && !cpu.optimised) notes.emplace_back(unoptimised_note);
  if (cpu.choice.plan.tasks == 0) return notes;
  notes.insert(notes.end(), {instruction_set_note(cpu), stride_note("x", explanation.operand),
                             idle_threads_note(cpu)});
  return notes;
}

/// The notes on a pipeline, each once.
class Notes {
 public:
  explicit Notes(const Explanation& explanation)
      : explanation_(explanation), problem_(explanation.problem) {
    on_bounds();
    if (problem_.stop == Stop::weights && !problem_.pointwise) {
      add(
          {"The pipeline stops at the weights, so each score is computed twice: for the row's sum, "
           "and then to be written."});
    }
    if (explanation.decoded_sequences > 0 &&
        !(explanation.transforms[1].empty() && explanation.transforms[2].empty())) {
      add(
          {"The stages on k or v are done again in every step. With append, each row goes through "
           "them once."});
    }
    if (explanation.on_cpu) {
      on_expressions(explanation.cpu);
      on_cpu(explanation.cpu);
    } else if (explanation.gpu.head_dim > 0) {
      on_gpu(explanation.gpu);
    }
  }

  const std::vector<std::string>& all() const { return notes_; }

 private:
  void add(std::initializer_list<Phrase> phrases) {
    const std::string note = concatenate(phrases);
    if (!note.empty() && std::ranges::find(notes_, note) == notes_.end()) notes_.push_back(note);
  }

  std::array<std::pair<const char*, const Array*>, 4> operands() const {
    return {{{"q", &problem_.q},
             {"k", &problem_.k},
             {"v", &problem_.v},
             {"the scores", &problem_.scores}}};
  }

  bool has_prefill() const { return explanation_.decoded_sequences < problem_.batches(); }

  std::string loose_condition_text() const {
    static constexpr std::array causes{
        "", "intervals take each operand at its extremes, which need not meet at any pair",
        "a table is bounded by its least and greatest entry in range, which says little unless "
        "its entries are in order",
        "a function in it has no `bounds` member",
        "it reads the score, which is not known before the product"};
    const auto& [text, cause] = explanation_.loose_condition;
    return concatenate(
        {"`", text, "` is in doubt, as ", causes[static_cast<std::size_t>(cause)], "."});
  }

  void on_bounds() {
    const TileCounts& counts = explanation_.counts;
    if (counts.partial == 0 || !explanation_.tiling.asks_bounds) return;
    const char* const cost = explanation_.mask_reads_scores
                                 ? " Each costs its products."
                                 : " Each costs an evaluation of the mask.";
    // Bounds are called loose if they fail on more than a quarter of the tiles that are visited.
    const std::int64_t tolerated = (counts.partial + counts.full) / 4;
    const std::string wasted =
        percentage(counts.partial_but_empty, counts.tiles()) + " of the tiles keep no pair";
    if (counts.partial_but_empty > 0 && counts.empty == 0) {
      add({"The mask's bounds are too loose to skip anything, though ", wasted, ".", cost, " ",
           loose_condition_text()});
    } else if (counts.partial_but_empty > tolerated) {
      add({"The mask's bounds are loose: ", wasted, ", and yet are not skipped.", cost, " ",
           loose_condition_text()});
    } else if (counts.partial_but_full > tolerated) {
      add({"The mask's bounds are loose: ", percentage(counts.partial_but_full, counts.tiles()),
           " of the tiles keep every pair, and yet are masked. ", loose_condition_text()});
    } else if (counts.partial == counts.tiles() && problem_.keys() > 2 * explanation_.tiling.keys) {
      add({"The mask's bounds cannot skip anything: it keeps ",
           percentage(counts.kept_pairs, counts.pairs),
           " of the pairs, but some in every tile, so its pattern is finer than a tile."});
    } else if (explanation_.mask_reads_scores) {
      add({"The mask reads the score, so each partial tile costs all its products."});
    }
  }

  void on_expressions(const CpuExplanation& cpu) {
    static constexpr std::array causes{
        "is read a lane at a time, as its place in the table differs for each pair.",
        "runs a lane at a time, as there is no vector form of it for this type.",
        "is dear, and is worked out for each pair, as it depends on both positions other than "
        "through the integer `q_pos - k_pos`."};
    for (const auto& [text, cause] : cpu.slow)
      add({"`", text, "` ", causes[static_cast<std::size_t>(cause)]});
    if (cpu.far_tiles == FarTiles::reads_matrix || cpu.far_tiles == FarTiles::lacks_bounds) {
      add({"Far tiles are computed even where their weights vanish, as the score ",
           cpu.far_tiles == FarTiles::reads_matrix
               ? "reads a table at a place of its own for each pair."
               : "calls a function that has no `bounds` member."});
    }
    const bool has_stages = !explanation_.score.empty() || !explanation_.mask.empty() ||
                            !explanation_.weight.empty() || !explanation_.transforms[0].empty() ||
                            !explanation_.transforms[1].empty() ||
                            !explanation_.transforms[2].empty();
    if (has_stages && !cpu.optimised) add({unoptimised_note});
  }

  void on_cpu(const CpuExplanation& cpu) {
    if (cpu.choice.plan.tasks == 0) return;
    add({instruction_set_note(cpu)});
    for (const auto& [name, array] : operands()) add({stride_note(name, *array)});
    const bool queries_on_lanes = problem_.q.is_present() || problem_.stop != Stop::scores;
    if (!has_prefill()) return;
    if (const std::int64_t heads = explanation_.gathering_heads; heads > 0) {
      if (heads < cpu.choice.lanes && cpu.choice.worker == std::string_view("gathering by query")) {
        add({"The heads that share a list and a KV head lie along the vector lanes, so only ",
             heads, " of ", cpu.choice.lanes, " are in use."});
      }
    } else if (queries_on_lanes && problem_.queries() < cpu.choice.lanes) {
      add({"Queries lie along the vector lanes, so only ", problem_.queries(), " of ",
           cpu.choice.lanes, " are in use."});
    }
    add({idle_threads_note(cpu)});
  }

  void on_gpu(const GpuExplanation& gpu) {
    const Element element = problem_.source().element;
    const std::int64_t size = problem_.source().element_size;
    const std::int64_t head_dim = max(problem_.q.extent[3], problem_.v.extent[3]);
    if (gpu.matrix_instruction == nullptr) {
      add({"Matrix cores are not used, as ",
           element != element_of<float16> && element != element_of<bfloat16>
               ? "they take only float16 and bfloat16, and with HEED_CUDA_TF32, prefill in float."
               : "Heed has no form for them at this head width on this architecture."});
    }
    // Padding is reported from a quarter of the compiled head dim.
    if (problem_.q.is_present() && 4 * head_dim <= 3 * std::int64_t{gpu.head_dim}) {
      add({"The head width of ", head_dim, " is padded to ", gpu.head_dim, ", and costs as much."});
    }
    for (const auto& [name, array] : operands()) {
      if (!array->is_present() || array->size() == 0 || array == &problem_.scores) continue;
      const std::int64_t alignment_bits =
          size * (array->stride[2] | array->extent[3]) |
          static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(array->data));
      if (array->stride[3] == 1 && alignment_bits % gpu.chunk_bytes == 0) continue;
      add({"The rows of ", name, " are not whole, contiguous and aligned pieces of ",
           gpu.chunk_bytes, " bytes, so they are read an entry at a time."});
    }
    constexpr std::int64_t mma_rows = 16;
    if (const std::int64_t heads = explanation_.gathering_heads;
        0 < heads && 2 * heads <= mma_rows) {
      add({"Only ", heads,
           " heads share a list and a KV head, so most rows of a product are idle, unless adjacent "
           "queries name the same long blocks."});
    }
    if (has_prefill() && problem_.queries() > 0 &&
        2 * problem_.queries() <= explanation_.tiling.queries) {
      add({"A team takes ", explanation_.tiling.queries, " queries of one head, and has only ",
           problem_.queries(), "."});
    }
    for (std::size_t side = 0; side < std::size(explanation_.transforms); ++side) {
      if (explanation_.transforms[side].empty() || (side == 0 && gpu.transforms_queries)) continue;
      add({"The stages on ", operands()[side].first,
           " are a kernel of their own, which writes a copy of it."});
    }
  }

  const Explanation& explanation_;
  const Problem& problem_;
  std::vector<std::string> notes_;
};

}  // namespace heed::detail
