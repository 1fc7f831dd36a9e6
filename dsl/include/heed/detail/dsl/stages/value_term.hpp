#pragma once

#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/ops/lookup.hpp"
#include "heed/detail/dsl/pipeline.hpp"

namespace heed::detail {

/// Each pair's value gains the row of a table that `tree`, a 32-bit integer, names. Its bounds must
/// lie within the table, which is (rows, features) or (heads, rows, features).
template <class View, class Tree>
struct ValueTermStage {
  static constexpr StageKind kind = StageKind::value_term;
  using operand_type = View;

  template <class Space>
  static constexpr bool within_reach = reaches<Space, View> && reaches<Space, Tree>;

  void describe(Problem& problem) const { problem.value_table = table.info.array; }
  void check(const Problem& problem, bool readable) const {
    check_table(problem, table.info, readable);
  }

  const char* name;
  Lookup<View> table;
  Tree tree;
};

template <class View, class Tree>
ValueTermStage<View, Tree> value_term(const Lookup<View>& table, const Expression<Tree>& row) {
  return {table.info.stage, table, tree_of(row)};
}

}  // namespace heed::detail
