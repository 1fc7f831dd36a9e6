// Checks on a call's operands: shapes, limits, lengths, offsets and overlap.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {
namespace {

constexpr std::int64_t max_position = highest<std::int32_t>;

std::array<const PerSequence*, 5> settings_of(const Batch& batch) {
  return {&batch.query_offsets, &batch.key_offsets, &batch.key_starts, &batch.key_lengths,
          &batch.query_lengths};
}

void expect_head_dim(const char* stage, const char* name, const Array& array, std::int64_t most) {
  if (array.extent[3] <= most) return;
  fail(stage, {name, " has head width ", array.extent[3], ", expected at most ", most});
}

void expect_output(const Array& out, const Batch& batch, std::int64_t columns, int rank,
                   const char* why) {
  if (!out.is_present()) return;
  expect_shape("run", "out", out, {batch.query_batches(), batch.heads(), batch.queries(), columns},
               rank, why);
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

  if (std::max({batches, heads, problem.total_queries(), problem.total_keys()}) > max_position) {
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
    const std::int64_t head_dim = problem.v.extent[3];
    check_stored("Values", "v", problem.stored(Side::values), {batches, kv_heads, keys, head_dim},
                 rank,
                 computed ? "the batch, heads and keys of k" : "the batch and keys of the scores");
    expect_head_dim("Values", "v", problem.v, problem.head_dim_limit);
  }
  expect_output(problem.out, problem, problem.columns(), rank,
                problem.stop == Stop::output
                    ? "a row for each query, with the width of v"
                    : "with no Values stage, a row for each query and a column for each key");
  for (const auto& [name, array] :
       {std::pair("lse", &problem.lse), {"row_max", &problem.row_max}}) {
    if (!array->is_present()) continue;
    expect_shape("Softmax", name, *array, {1, problem.query_batches(), heads, queries}, rank - 1,
                 "an entry for each query");
  }
  if (problem.sinks.is_present()) {
    expect_shape("Softmax", "sinks", problem.sinks, {1, 1, 1, heads}, 1, "one for each head");
  }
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

void expect_apart(const CheckScope& scope, const char* stage, const char* name,
                  const Array& input) {
  const auto refuse = [&](const char* writer, const char* output) {
    fail(writer, {output, " overlaps ", name, " of ", stage, ", expected separate memory"});
  };
  const auto overlaps = [&](const Array* output) {
    return output != nullptr && output != &input && may_overlap(*output, input);
  };
  if (overlaps(scope.out)) refuse("run", "out");
  if (overlaps(scope.lse)) refuse("Softmax", "lse");
  if (overlaps(scope.row_max)) refuse("Softmax", "row_max");
  for (const GradientTarget& target : scope.gradients) {
    if (may_overlap(target.array, input))
      refuse("backward", concatenate({"the gradient of ", target.name}).c_str());
  }
}

void expect_distinct_entries(const char* stage, const char* name, const Array& output) {
  if (may_overlap_itself(output))
    fail(stage, {name, " overlaps itself, expected strides that keep its entries apart"});
}

void expect_per_sequence(const char* stage, const PerSequence& setting, const Batch& batch) {
  if (!setting.values.is_present()) return;
  expect_shape(stage, setting.setter, setting.values, {1, 1, 1, batch.batches()}, 1,
               "an entry for each batch item");
}

void check_overlap(const Problem& problem, const CheckScope& scope) {
  expect_apart(scope, "Scores", "q", problem.q);
  expect_apart(scope, "Scores", "k", problem.k);
  expect_apart(scope, "Scores", "the scores", problem.scores);
  expect_apart(scope, "Values", "v", problem.v);
  expect_apart(scope, "Softmax", "lse", problem.lse);
  expect_apart(scope, "Softmax", "row_max", problem.row_max);
  expect_apart(scope, "Softmax", "sinks", problem.sinks);
  expect_apart(scope, "Scores", "ragged", problem.query_starts);
  for (const Side side : {Side::keys, Side::values}) {
    expect_apart(scope, "Paged", "page_table", problem.stored(side).storage.pages);
    expect_apart(scope, "Quantized", "scales", problem.stored(side).storage.scales);
  }
  for (const PerSequence* setting : settings_of(problem))
    expect_apart(scope, "Scores", setting->setter, setting->values);
  expect_distinct_entries("run", "out", problem.out);
  expect_distinct_entries("Softmax", "lse", problem.lse);
  expect_distinct_entries("Softmax", "row_max", problem.row_max);
}

}  // namespace

void expect_positions(const char* stage, const char* name, const Tokens& tokens) {
  const auto [batch, rows, offset] = tokens;
  if (rows.empty() || (offset >= -max_position && offset <= max_position - (rows.end - 1))) return;
  fail(stage, {name, " is ", offset, " for batch item ", batch, ", which has ", rows.end,
               " rows, expected every position to be below 2^31 in size"});
}

void check_lone_operand(const OperandJob& job, bool readable) {
  const CheckScope scope(job, readable);
  expect_head_dim("run", "the operand", job.from, max_head_dim);
  expect_output(job.to, job, job.from.extent[3], job.from.rank, "that of the operand");
  expect_per_sequence("run", job.query_offsets, job);
  expect_apart(scope, "run", "the operand", job.from);
  expect_apart(scope, "run", "offset", job.query_offsets.values);
  expect_distinct_entries("run", "out", job.to);
  for_each_region(job, readable, [](const Region& region) {
    expect_positions("run", "offset", tokens_of(region, Side::queries));
  });
}

void check_problem(const Problem& problem, const CheckScope& scope) {
  check_shapes(problem);
  for (const PerSequence* setting : settings_of(problem))
    expect_per_sequence("Scores", *setting, problem);
  check_overlap(problem, scope);
  if (scope.readable) {
    expect_counts(problem.key_lengths, problem.total_keys(), "keys");
    expect_counts(problem.key_starts, problem.total_keys(), "keys");
    expect_counts(problem.query_lengths, problem.total_queries(), "queries");
    check_starts("Scores", problem);
    check_pages(problem);
  }
  for_each_region(problem, scope.readable, [](const Region& region) {
    expect_positions("Scores", "key_offset", tokens_of(region, Side::keys));
    expect_positions("Scores", "query_offset", tokens_of(region, Side::queries));
  });
}

void check_confined(const CheckScope& scope, const Confine& op) {
  if (!scope.readable && scope.batch.varies_by_sequence()) return;
  for_each_region(scope.batch, scope.readable, [&](const Region& region) {
    for (const Side side : {Side::queries, Side::keys}) {
      const auto [batch, rows, offset] = tokens_of(region, side);
      for (const std::int64_t position : {offset + rows.begin, offset + rows.end - 1}) {
        if (0 <= position && position < op.end) continue;
        fail(op.stage,
             {side == Side::queries ? "q_pos" : "k_pos", " reaches ", position, " in batch item ",
              batch, ", expected 0 to ", op.end - 1, ", as ", op.limit, " is ", op.end});
      }
    }
  });
}

void check_table(const CheckScope& scope, const TableInfo& table) {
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
        match(scope.batch.batches(), "batch item");
        break;
      case TableAxis::heads:
        match(scope.batch.heads(), "head");
        break;
      case TableAxis::heads_or_kv_heads:
        match(table.array.extent[axis] == scope.batch.kv_heads() ? scope.batch.kv_heads()
                                                                 : scope.batch.heads(),
              "head or KV head");
        break;
      case TableAxis::queries:
        match(scope.batch.queries(), "query");
        break;
      case TableAxis::keys:
        match(scope.batch.total_keys(), "key");
        break;
      case TableAxis::key_features:
        match(scope.key_head_dim, "feature of k");
        break;
      case TableAxis::value_features:
        match(scope.value_head_dim, "feature of v");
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
  expect_apart(scope, table.stage, table.name, table.array);
  const bool has_lines = table.axes[1] == TableAxis::heads_or_kv_heads ||
                         table.axes[3] == TableAxis::key_features ||
                         table.axes[3] == TableAxis::value_features;  // which may be empty
  if (!scope.readable && !has_lines && table.array.size() == 0) {
    for_each_region(scope.batch, false, [&](const Region&) {
      fail(table.stage,
           {table.name, " has shape ", shape_text(table.array), ", expected an entry to read"});
    });
  }
}

void for_each_region(const Batch& sequences, bool readable,
                     FunctionRef<void(const Region&)> visit) {
  if (readable && sequences.varies_by_sequence()) {
    for (std::int64_t batch = 0; batch < sequences.batches(); ++batch) {
      if (const Region region = sequences.sequence(batch); !region.empty()) visit(region);
    }
    return;
  }
  if (!sequences.varies_by_sequence()) {
    Region region = sequences.sequence(0);
    region.batches = {0, sequences.batches()};
    if (!region.empty()) visit(region);
    return;
  }
  Batch uniform = sequences;
  uniform.query_starts = {};
  for (PerSequence* setting : {&uniform.query_offsets, &uniform.key_offsets, &uniform.key_starts,
                               &uniform.key_lengths, &uniform.query_lengths}) {
    if (setting->values.is_present()) *setting = {};
  }
  for_each_region(uniform, readable, [&](Region region) {
    region.batches = {0, sequences.batches()};
    if (!region.empty()) visit(region);
  });
}

}  // namespace heed::detail
