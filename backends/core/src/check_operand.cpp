// Checks on the tables of an operand's stages.

#include <cstdint>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {

const char* OperandUse::name() const {
  if (problem.stop == Stop::operand) return "the operand";
  return side == Side::queries ? "q" : side == Side::keys ? "k" : "v";
}

void check_positions(const OperandUse& use, const char* stage, const Array& positions) {
  const TableAxis rows = use.side == Side::queries ? TableAxis::queries : TableAxis::keys;
  Problem of_shard = use.problem;  // they go with the operand's own rows
  of_shard.key_shard = {};
  check_table(of_shard, describe_table(positions, stage, "positions", {TableAxis::batches, rows}),
              use.readable);
  if (!use.readable) return;
  for_each_region(use.problem, true, [&](const Region& region) {
    const Range in_use = tokens_of(region, use.side).rows;
    for (std::int64_t batch = region.batches.begin; batch < region.batches.end; ++batch) {
      for (std::int64_t row = in_use.begin; row < in_use.end; ++row) {
        const std::int64_t position = positions.integer(row, batch);
        if (-highest<std::int32_t> <= position && position <= highest<std::int32_t>) continue;
        fail(stage, {"positions has ", position, " for row ", row, " of batch item ", batch,
                     ", expected a size below 2^31"});
      }
    }
  });
}

void check_position_table(const OperandUse& use, const char* stage, const char* name,
                          const Array& table, const Array& positions) {
  const auto& [problem, side, readable] = use;
  const std::int64_t length = table.extent[2];
  if (length == 0 && problem.operand(side).size() > 0) {
    fail(stage, {name, " has 0 rows, expected one for each position of ", use.name()});
  }
  check_table(problem, describe_table(table, stage, name, {}), true);
  if (!readable && (positions.is_present() || problem.varies_by_sequence())) return;

  const auto expect_row = [&](std::int64_t batch, std::int64_t position) {
    if (0 <= position && position < length) return;
    fail(stage, {name, " has ", length, " rows, expected one for position ", position, " of ",
                 use.name(), " in batch item ", batch});
  };
  for_each_region(problem, readable, [&](const Region& region) {
    const Tokens tokens = tokens_of(region, use.side);
    if (!positions.is_present()) {
      expect_row(tokens.batch, tokens.offset + tokens.rows.end - 1);
      expect_row(tokens.batch, tokens.offset + tokens.rows.begin);
      return;
    }
    for (std::int64_t batch = region.batches.begin; batch < region.batches.end; ++batch) {
      for (std::int64_t row = tokens.rows.begin; row < tokens.rows.end; ++row) {
        expect_row(batch, positions.integer(row, batch));
      }
    }
  });
}

}  // namespace heed::detail
