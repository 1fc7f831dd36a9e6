// Checks on the tables of an operand's stages.

#include <cstdint>

#include "heed/detail/core/checks/operand_use.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {

void OperandInScope::expect_apart(const char* stage, const char* name, const Array& table) const {
  CheckScope scope = scope_;
  scope.readable = true;  // nothing is read, and an empty table is the stage's to judge
  check_table(scope, describe_table(table, stage, name, {}));
}

void OperandInScope::expect_positions(const char* stage, const Array& positions) const {
  const TableAxis rows = side_ == Side::queries ? TableAxis::queries : TableAxis::keys;
  Batch own_rows = scope_.batch;  // positions go with the rows that the operand holds
  own_rows.shape.keys = RowWindow::whole(own_rows.keys());
  CheckScope scope(own_rows, scope_.readable);
  scope.out = scope_.out;
  scope.lse = scope_.lse;
  scope.row_max = scope_.row_max;
  scope.gradients = scope_.gradients;
  check_table(scope, describe_table(positions, stage, "positions", {TableAxis::batches, rows}));
  if (!scope_.readable) return;
  for_each_region(scope_.batch, true, [&](const Region& region) {
    const Range in_use = tokens_of(region, side_).rows;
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

void OperandInScope::expect_table_rows(const char* stage, const char* name, const Array& table,
                                       const Array& positions) const {
  const std::int64_t length = table.extent[2];
  if (length == 0 && operand_.size() > 0) {
    fail(stage, {name, " has 0 rows, expected one for each position of ", name_});
  }
  expect_apart(stage, name, table);
  if (!scope_.readable && (positions.is_present() || scope_.batch.varies_by_sequence())) return;

  const auto expect_row = [&](std::int64_t batch, std::int64_t position) {
    if (0 <= position && position < length) return;
    fail(stage, {name, " has ", length, " rows, expected one for position ", position, " of ",
                 name_, " in batch item ", batch});
  };
  for_each_region(scope_.batch, scope_.readable, [&](const Region& region) {
    const Tokens tokens = tokens_of(region, side_);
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

void OperandInScope::expect_token_rows(const char* stage, const char* name,
                                       const Array& table) const {
  const Batch& batch = scope_.batch;
  const bool of_queries = side_ == Side::queries;
  const std::int64_t batches = of_queries ? batch.query_batches() : batch.batches();
  const std::int64_t rows = of_queries ? batch.queries() : batch.keys();
  expect_shape(
      stage, name, table, {1, table.extent[1] == 1 ? 1 : batches, rows, table.extent[3]}, 3,
      concatenate({"a row for each row of ", name_, ", for each batch item or for all"}).c_str());
  expect_apart(stage, name, table);
}

void OperandInScope::expect_weight(const char* stage, const char* name, const Array& weight) const {
  const bool by_head = weight.rank > 1;
  expect_shape(
      stage, name, weight, {1, 1, by_head ? operand_.extent[1] : 1, head_dim()}, by_head ? 2 : 1,
      concatenate({"one for each ", by_head ? "head and " : "", "feature of ", name_}).c_str());
  expect_apart(stage, name, weight);
}

}  // namespace heed::detail
