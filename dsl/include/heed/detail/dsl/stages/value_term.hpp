#pragma once

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

/// Each pair's value gains the row of a table that `tree`, a 32-bit integer, names. The table is a
/// `vector_table`.
template <class View, class Tree>
struct ValueTermStage {
  static constexpr StageKind kind = StageKind::value_term;
  using operand_type = View;

  template <class Space>
  static constexpr bool within_reach = reaches<Space, View> && reaches<Space, Tree>;

  const char* name;
  Lookup<View> table;
  Tree tree;
};

}  // namespace heed::detail
