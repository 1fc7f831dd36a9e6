// Turns an Explanation into the text that `explain` prints.

#include <algorithm>
#include <array>
#include <cstddef>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/reference/explain/explanation.hpp"
#include "heed/dsl/error.hpp"
#include "reference/src/explain/notes.hpp"
#include "reference/src/number_text.hpp"

namespace heed::detail {
namespace {

using Lines = std::vector<std::string>;

Lines operand_lines(const Problem& problem) {
  std::string line = info_of(problem.source().element).name;
  const auto add = [&](const char* name, const Array& array) {
    if (array.is_present()) line += concatenate({", ", name, " ", shape_text(array)});
  };
  add("q", problem.q);
  add("k", problem.k);
  add("s", problem.scores);
  add("v", problem.v);
  Lines lines{line};
  for (const Side side : {Side::keys, Side::values}) {
    const OperandRows cache = problem.stored(side);
    if (!cache.entries.is_present() ||
        (cache.storage.is_plain() && cache.entries.element == problem.source().element))
      continue;
    lines.push_back(concatenate(
        {side == Side::keys ? "k" : "v", " holds ", info_of(cache.entries.element).name}));
    if (cache.is_quantized() && !cache.storage.has_row_scales())
      lines.back() +=
          cache.storage.scales.size() > 1 ? ", with a scale for each head" : ", with one scale";
    if (cache.storage.pages.is_present())
      lines.back() += concatenate({", in pages, for up to ", cache.rows(), " tokens an item"});
  }
  if (problem.v.is_present() && problem.k.is_present() && shares_cache(problem))
    lines.push_back(concatenate({"k and v are shared by ", counted(problem.batches(), "item")}));
  if (problem.is_ragged())
    lines.push_back(concatenate({"q is ragged, with ", counted(problem.batches(), "item")}));
  return lines;
}

/// A name wrapped in its transforms, such as "rope(q)".
std::string transformed(std::string value, const std::vector<const char*>& transforms) {
  for (const char* transform : transforms) value = concatenate({transform, "(", value, ")"});
  return value;
}

Lines formula_lines(const Explanation& explanation) {
  const Problem& problem = explanation.problem;
  Lines lines;
  for (std::size_t side = 0; side < std::size(explanation.transforms); ++side) {
    const std::string name(1, "qkv"[side]);
    if (!explanation.transforms[side].empty())
      lines.push_back(name + " = " + transformed(name, explanation.transforms[side]));
  }

  lines.push_back("score = " + source_text(problem).words);
  for (const std::string& stage : explanation.score) {
    lines.push_back(
        (problem.pointwise && &stage == &explanation.score.back() ? "weight = " : "score = ") +
        stage);
  }
  if (problem.stop != Stop::scores && !problem.pointwise) {
    lines.push_back(
        concatenate({problem.lse.is_present() ? "weight, lse" : "weight",
                     problem.row_max.is_present() ? ", row_max" : "", " = softmax(score",
                     problem.sinks.is_present() ? ", sinks)" : ")"}));
  }
  for (const std::string& stage : explanation.weight) lines.push_back("weight = " + stage);
  if (problem.stop != Stop::output) {
    lines.emplace_back(problem.stop == Stop::scores ? "out = score" : "out = weight");
  } else if (explanation.value_row.empty()) {
    lines.emplace_back("out = sum(weight * v)");
  } else {
    lines.push_back("out = sum(weight * (v + lookup(table, " + explanation.value_row + ")))");
  }
  return lines;
}

Lines hoisted_lines(const Explanation& explanation) {
  static constexpr std::array times{"once a tile", "once a query", "once a key", "once a distance"};
  Lines lines;
  for (const auto& [text, dependence, memoised] : explanation.hoisted) {
    const std::string line = concatenate({times[static_cast<std::size_t>(dependence)],
                                          memoised ? ", and remembered: " : ": ", text});
    if (std::ranges::find(lines, line) == lines.end()) lines.push_back(line);
  }
  if (lines.empty()) return {explanation.on_cpu ? "nothing" : "only what the GPU's compiler finds"};
  return lines;
}

Lines cpu_lines(const cpu::KernelChoice& choice, const char* space, int threads) {
  return {concatenate({choice.worker, " on ", space, ": ", counted(choice.plan.tasks, "task"),
                       " for ", counted(threads, "thread")}),
          concatenate({"instruction set ", choice.target,
                       choice.isa == cpu::Isa::avx512 ? " (AVX-512)" : "", ", ",
                       counted(choice.lanes, "lane")})};
}

Lines back_end_lines(const Explanation& explanation) {
  if (explanation.on_cpu) {
    const CpuExplanation& cpu = explanation.cpu;
    Lines lines = cpu_lines(cpu.choice, explanation.space, cpu.threads);
    if (cpu.far_tiles == FarTiles::skipped) {
      lines.emplace_back("it also skips any far tile whose weights are too small to change a bit");
    }
    return lines;
  }
  const GpuExplanation& gpu = explanation.gpu;
  if (gpu.head_dim == 0)
    return {concatenate({"elementwise on ", explanation.space, ": a team takes a line"})};
  return {concatenate({"tiled attention on ", explanation.space, ": teams of ", gpu.warps, " x ",
                       gpu.lanes, " lanes, for head widths up to ", gpu.head_dim}),
          gpu.matrix_instruction != nullptr
              ? concatenate({"matrix cores, by ", gpu.matrix_instruction})
              : "plain multiply-adds"};
}

Lines kernel_lines(const Explanation& explanation) {
  Lines lines = back_end_lines(explanation);
  if (explanation.gathering_heads > 0) {
    lines.push_back(concatenate(
        {"it gathers the listed keys, once for ", counted(explanation.gathering_heads, "head")}));
  }
  if (explanation.decoded_sequences > 0) {
    lines.push_back(
        concatenate({"the decode kernel takes ", explanation.decoded_sequences, " of ",
                     counted(explanation.problem.batches(), "item"),
                     ": it reads K and V once for the heads that share them, in splits"}));
  }
  return lines;
}

Lines tile_lines(const Explanation& explanation) {
  const TileCounts& counts = explanation.counts;
  if (counts.pairs == 0) return {"none, as no pair is in use"};
  const auto with_share = [&](std::int64_t count, std::int64_t whole, const char* what) {
    return concatenate({grouped(count), " ", what, " (", percentage(count, whole), ")"});
  };
  Lines lines{"none: every pair is evaluated"};
  if (explanation.tiling.asks_bounds) {
    lines = {concatenate({grouped(counts.tiles()), " of ", tile_text(explanation.tiling)}),
             concatenate({with_share(counts.empty, counts.tiles(), "empty"), ", ",
                          with_share(counts.partial, counts.tiles(), "partial"), ", ",
                          with_share(counts.full, counts.tiles(), "full")})};
  }
  lines.push_back(concatenate(
      {with_share(counts.kept_pairs, counts.pairs, "pairs kept"), " of ", grouped(counts.pairs)}));
  if (!counts.exact) lines.emplace_back("these are estimates, from a sample of the tiles");
  return lines;
}

/// Appends a heading, and beside it the lines, wrapped at spaces.
void write_section(std::string_view heading, const Lines& lines, std::string& page) {
  constexpr std::size_t margin = 10;
  constexpr std::size_t page_width = 100;
  for (std::string_view line : lines) {
    for (std::size_t indent = margin; !line.empty(); indent = margin + 2) {
      const std::size_t room = page_width - indent;
      const std::size_t end =
          std::min(line.size() <= room ? line.size() : line.rfind(' ', room), line.size());
      page.append(heading).append(indent - heading.size(), ' ').append(line.substr(0, end)) += '\n';
      line.remove_prefix(std::min(end + 1, line.size()));
      heading = "";
    }
  }
}

}  // namespace

Text source_text(const Problem& problem) {
  if (problem.scores.is_present()) return {"s"};
  if (problem.scale == 1) return {"dot(q, k)"};
  return {figure(problem.scale, 6) + " * dot(q, k)", Binding::product};
}

void write_explanation(const Explanation& explanation, std::ostream& to) {
  std::string page;
  write_section("operands", operand_lines(explanation.problem), page);
  write_section("formula", formula_lines(explanation), page);
  write_section("mask", {explanation.mask.empty() ? "none" : explanation.mask}, page);
  write_section("hoisted", hoisted_lines(explanation), page);
  write_section("kernel", kernel_lines(explanation), page);
  write_section("tiles", tile_lines(explanation), page);
  const Notes notes(explanation);
  for (const std::string& note : notes.all()) write_section("slow", {note}, page);
  to << page << std::flush;
}

void write_explanation(const OperandExplanation& explanation, std::ostream& to) {
  const Array& x = explanation.operand;
  std::string page;
  write_section("operands", {concatenate({info_of(x.element).name, ", x ", shape_text(x)})}, page);
  write_section("formula", {"out = " + transformed("x", explanation.transforms)}, page);
  write_section("kernel",
                explanation.cpu ? cpu_lines(explanation.cpu->choice, explanation.space,
                                            explanation.cpu->threads)
                                : Lines{concatenate({"operand stages on ", explanation.space,
                                                     ": a team takes a block of rows"})},
                page);
  for (const std::string& note : notes_on(explanation)) write_section("slow", {note}, page);
  to << page << std::flush;
}

}  // namespace heed::detail
