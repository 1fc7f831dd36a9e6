#pragma once

#include <cstdint>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/dsl/stages/operand.hpp"

namespace heed::detail {

/// The checks that an operand's stages ask for. The operand has the rows in use, and the positions,
/// of one side of the scope's batch.
class OperandInScope final : public OperandUse {
 public:
  OperandInScope(const CheckScope& scope, Side side, const char* name, const Array& operand)
      : scope_(scope), side_(side), name_(name), operand_(operand) {}

  const char* name() const override { return name_; }
  std::int64_t head_dim() const override { return operand_.extent[3]; }
  void expect_apart(const char* stage, const char* name, const Array& table) const override;
  void expect_positions(const char* stage, const Array& positions) const override;
  void expect_table_rows(const char* stage, const char* name, const Array& table,
                         const Array& positions) const override;
  void expect_token_rows(const char* stage, const char* name, const Array& table) const override;
  void expect_weight(const char* stage, const char* name, const Array& weight) const override;

 private:
  const CheckScope& scope_;
  Side side_;
  const char* name_;
  const Array& operand_;
};

/// Checks the stages on one of a problem's operands, unless its rows have been through them.
template <class Operand>
void check_operand_stages([[maybe_unused]] const Problem& problem,
                          [[maybe_unused]] const CheckScope& scope, [[maybe_unused]] Side side,
                          [[maybe_unused]] const Operand& operand) {
  if constexpr (is_staged<Operand>) {
    if (problem.stored(side).storage.is_transformed) return;
    const char* const name = side == Side::queries ? "q" : side == Side::keys ? "k" : "v";
    operand.stages.check(OperandInScope(scope, side, name, problem.operand(side)));
  }
}

/// The same for the new rows of `append`.
template <class Stages>
void check_operand_stages(const AppendJob& job, bool readable, const Stages& stages) {
  stages.check(OperandInScope(CheckScope(job, readable), Side::queries, "the operand", job.rows));
}

}  // namespace heed::detail
