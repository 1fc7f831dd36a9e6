// Checks on a call's operands: shapes, limits, lengths, offsets and overlap.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {
namespace {

constexpr std::int64_t max_position = highest<std::int32_t>;

std::array<const PerSequence*, 5> settings_of(const Problem& problem) {
  return {&problem.query_offsets, &problem.key_offsets, &problem.key_starts, &problem.key_lengths,
          &problem.query_lengths};
}

/// What errors call the stage that holds Q and the settings.
const char* source_name(const Problem& problem) {
  return problem.stop == Stop::operand ? "run" : "Scores";
}

void expect_head_dim(const char* stage, const char* name, const Array& array, std::int64_t most) {
  if (array.extent[3] <= most) return;
  fail(stage, {name, " has head width ", array.extent[3], ", expected at most ", most});
}

void expect_output(const Problem& problem, const char* why) {
  if (!problem.out.is_present()) return;
  expect_shape("run", "out", problem.out,
               {problem.query_batches(), problem.heads(), problem.queries(), problem.columns()},
               problem.source().rank, why);
}

void check_ragged_shapes(const Problem& problem) {
  if (!problem.is_ragged()) return;
  if (problem.query_batches() != 1) {
    fail("Scores", {"q has ", problem.query_batches(),
                    " batch items, expected 1 that holds all the rows of a ragged batch"});
  }
  if (problem.batches() < (problem.queries() > 0 ? 1 : 0)) {
    fail("Scores", {"ragged has ", problem.batches() + 1,
                    " starts, expected one for each batch item, and the end of the last"});
  }
}

void check_shapes(const Problem& problem) {
  check_ragged_shapes(problem);
  const std::int64_t batches = problem.batches();
  const std::int64_t heads = problem.heads();
  const std::int64_t kv_heads = problem.kv_heads();
  const std::int64_t queries = problem.queries();
  const std::int64_t keys = problem.keys();
  const int rank = problem.source().rank;
  const bool computed = problem.q.is_present();

  if (std::max({batches, heads, problem.total_queries(), problem.total_keys()}) >
      max_position) {
    fail("Scores", {"there are ", batches, " batch items, ", heads, " heads, ", queries,
                    " queries and ", keys, " keys, expected fewer than 2^31 of each"});
  }
  if (computed) {
    check_stored("Scores", "k", problem.stored(Side::keys),
                 {batches, kv_heads, keys, problem.q.extent[3]}, 4,
                 problem.is_ragged()
                     ? "an item for each start but the last, and the head width of q"
                     : "the batch and the head width of q");
    expect_head_dim("Scores", "q", problem.q, problem.head_dim_limit);
  }
  if (kv_heads == 0 ? heads != 0 : heads % kv_heads != 0) {
    fail(computed ? "Scores" : "Values",
         {computed ? "k" : "v", " has ", kv_heads, " heads, expected a divisor of the ", heads,
          " query heads"});
  }
  if (problem.stop == Stop::output) {
    const std::int64_t width = problem.v.extent[3];
    check_stored("Values", "v", problem.stored(Side::values), {batches, kv_heads, keys, width},
                 rank,
                 computed ? "the batch, heads and keys of k" : "the batch and keys of the scores");
    expect_head_dim("Values", "v", problem.v, problem.head_dim_limit);
  }
  expect_output(problem,
                problem.stop == Stop::output
                    ? "a row for each query, with the width of v"
                    : "with no Values stage, a row for each query and a column for each key");
  if (problem.lse.is_present()) {
    expect_shape("Softmax", "lse", problem.lse, {1, problem.query_batches(), heads, queries},
                 rank - 1, "an entry for each query");
  }
  if (problem.sinks.is_present()) {
    expect_shape("Softmax", "sinks", problem.sinks, {1, 1, 1, heads}, 1, "one for each head");
  }
}

void check_lone_operand(const Problem& problem) {
  expect_head_dim("run", "the operand", problem.q, max_head_dim);
  expect_output(problem, "that of the operand");
}

void expect_counts(const PerSequence& setting, std::int64_t most, const char* of) {
  const Array& counts = setting.values;
  for (std::int64_t batch = 0; counts.is_present() && batch < counts.extent[3]; ++batch) {
    const std::int64_t count = counts.integer(batch);
    if (0 <= count && count <= most) continue;
    fail("Scores", {setting.setter, " is ", count, " for batch item ", batch, ", expected 0 to ",
                    most, ", the number of ", of});
  }
}

void expect_all_positions(const Problem& problem, const Region& region) {
  expect_positions("Scores", "key_offset", tokens_of(region, Side::keys));
  expect_positions(source_name(problem), problem.stop == Stop::operand ? "offset" : "query_offset",
                   tokens_of(region, Side::queries));
}

void expect_apart(const Problem& problem, const char* stage, const char* name, const Array& input) {
  const auto refuse = [&](const char* writer, const char* output) {
    fail(writer, {output, " overlaps ", name, " of ", stage, ", expected separate memory"});
  };
  if (may_overlap(problem.out, input)) refuse("run", "out");
  if (&input != &problem.lse && may_overlap(problem.lse, input)) refuse("Softmax", "lse");
  for (const Target& target :
       std::span(problem.targets, static_cast<std::size_t>(problem.target_count))) {
    if (may_overlap(target.array, input))
      refuse("backward", concatenate({"the gradient of ", target.name}).c_str());
  }
}

void check_overlap(const Problem& problem) {
  expect_apart(problem, source_name(problem), problem.stop == Stop::operand ? "the operand" : "q",
               problem.q);
  expect_apart(problem, "Scores", "k", problem.k);
  expect_apart(problem, "Scores", "the scores", problem.scores);
  expect_apart(problem, "Values", "v", problem.v);
  expect_apart(problem, "Softmax", "lse", problem.lse);
  expect_apart(problem, "Softmax", "sinks", problem.sinks);
  expect_apart(problem, "Scores", "ragged", problem.query_starts);
  for (const Side side : {Side::keys, Side::values}) {
    expect_apart(problem, "Paged", "page_table", problem.stored(side).storage.pages);
    expect_apart(problem, "Quantized", "scales", problem.stored(side).storage.scales);
  }
  for (const PerSequence* setting : settings_of(problem)) {
    expect_apart(problem, source_name(problem), setting->setter, setting->values);
  }
  const char* const advice = " overlaps itself, expected strides that keep its entries apart";
  if (may_overlap_itself(problem.out)) fail("run", {"out", advice});
  if (may_overlap_itself(problem.lse)) fail("Softmax", {"lse", advice});
}

}  // namespace

void expect_shape(const char* stage, const char* name, const Array& array,
                  const std::array<std::int64_t, 4>& extents, int rank, const char* why) {
  if (std::ranges::equal(array.extent, extents)) return;
  Array expected{.rank = static_cast<std::uint8_t>(rank)};
  std::ranges::copy(extents, expected.extent);
  fail(stage,
       {name, " has shape ", shape_text(array), ", expected ", shape_text(expected), ": ", why});
}

void expect_positions(const char* stage, const char* name, const Tokens& tokens) {
  const auto [batch, rows, offset] = tokens;
  if (rows.empty() || (offset >= -max_position && offset <= max_position - (rows.end - 1))) return;
  fail(stage, {name, " is ", offset, " for batch item ", batch, ", which has ", rows.end,
               " rows, expected every position to be below 2^31 in size"});
}

void check_problem(const Problem& problem, bool readable) {
  if (problem.stop == Stop::operand) {
    check_lone_operand(problem);
  } else {
    check_shapes(problem);
  }
  for (const PerSequence* setting : settings_of(problem)) {
    if (!setting->values.is_present()) continue;
    expect_shape(source_name(problem), setting->setter, setting->values,
                 {1, 1, 1, problem.batches()}, 1, "an entry for each batch item");
  }
  check_overlap(problem);
  if (readable) {
    expect_counts(problem.key_lengths, problem.total_keys(), "keys");
    expect_counts(problem.key_starts, problem.total_keys(), "keys");
    expect_counts(problem.query_lengths, problem.total_queries(), "queries");
    check_starts("Scores", problem);
    check_pages(problem);
  }
  for_each_region(problem, readable,
                  [&](const Region& region) { expect_all_positions(problem, region); });
}

void check_table(const Problem& problem, const TableInfo& table, bool readable) {
  std::array<std::int64_t, 4> expected{};
  const char* matches[4] = {};
  for (int axis = 0; axis < 4; ++axis) {
    const auto match = [&](std::int64_t extent, const char* what) {
      expected[static_cast<std::size_t>(axis)] = table.is_broadcast(axis) ? 1 : extent;
      matches[axis] = what;
    };
    switch (table.axes[axis]) {
      case TableAxis::any:
        expected[static_cast<std::size_t>(axis)] = table.array.extent[axis];
        break;
      case TableAxis::batches:
        match(problem.batches(), "batch item");
        break;
      case TableAxis::heads:
        match(problem.heads(), "head");
        break;
      case TableAxis::queries:
        match(problem.queries(), "query");
        break;
      case TableAxis::keys:
        match(problem.total_keys(), "key");
        break;
      case TableAxis::key_features:
        match(problem.q.extent[3], "feature of k");
        break;
      case TableAxis::value_features:
        match(problem.v.extent[3], "feature of v");
        break;
    }
  }
  if (!std::ranges::equal(table.array.extent, expected)) {
    std::string why;
    for (const char* what : matches) {
      if (what != nullptr) why += why.empty() ? what : std::string(" and ") + what;
    }
    expect_shape(table.stage, table.name, table.array, expected, table.array.rank,
                 ("one for each " + why + (table.broadcasts ? ", or one for all" : "")).c_str());
  }
  expect_apart(problem, table.stage, table.name, table.array);
  const bool of_vectors =
      table.axes[3] == TableAxis::key_features || table.axes[3] == TableAxis::value_features;
  if (!readable && !of_vectors && table.array.size() == 0) {
    for_each_region(problem, readable, [&](const Region&) {
      fail(table.stage,
           {table.name, " has shape ", shape_text(table.array), ", expected an entry to read"});
    });
  }
}

void for_each_region(const Problem& problem, bool readable,
                     FunctionRef<void(const Region&)> visit) {
  if (readable && problem.varies_by_sequence()) {
    for (std::int64_t batch = 0; batch < problem.batches(); ++batch) {
      if (const Region region = problem.sequence(batch); !region.empty()) visit(region);
    }
    return;
  }
  if (!problem.varies_by_sequence()) {
    Region region = problem.sequence(0);
    region.batches = {0, problem.batches()};
    if (!region.empty()) visit(region);
    return;
  }
  Problem uniform = problem;
  uniform.query_starts = {};
  for (PerSequence* setting : {&uniform.query_offsets, &uniform.key_offsets, &uniform.key_starts,
                           &uniform.key_lengths, &uniform.query_lengths}) {
    if (setting->values.is_present()) *setting = {};
  }
  for_each_region(uniform, readable, [&](Region region) {
    region.batches = {0, problem.batches()};
    if (!region.empty()) visit(region);
  });
}

}  // namespace heed::detail
