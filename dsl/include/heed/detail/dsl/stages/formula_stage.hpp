#pragma once

#include "heed/detail/dsl/pipeline.hpp"
#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

/// A stage that is an expression, and the name by which errors call it.
template <StageKind Which, class Tree>
struct FormulaStage {
  static constexpr StageKind kind = Which;

  template <class Space>
  static constexpr bool within_reach = reaches<Space, Tree>;

  const char* name;
  Tree tree;
};

template <StageKind Which, class Tree>
FormulaStage<Which, Tree> make_stage(const char* name, Tree tree) {
  for_each_op(tree, [name]<class Op>([[maybe_unused]] Op& op) {
    if constexpr (is_lookup<Op>) {
      if (op.info.stage == nullptr) op.info.stage = name;
    }
  });
  return {name, tree};
}

}  // namespace heed::detail
