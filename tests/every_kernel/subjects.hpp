#pragma once

// One pipeline that stacks the stages of many variants, compiled forward and backward for every
// kernel. A trial's parameters switch each stage on or off, so a new case compiles no new kernel.

#include <gtest/gtest.h>

#include <ostream>
#include <string_view>
#include <vector>

#include "backend/trial.hpp"

namespace heed::test {

struct BothPasses : Result {
  Array d_q, d_k, d_v;
  Array d_table;  ///< Of the bias by distance, from `least_distance` on.
};

/// The stack on one target. It takes a trial whose queries are the last tokens and whose scale is
/// the default, and packs its operands.
struct Stack : Form {
  std::string_view target;
  /// The batch is repeated until there are `copies`, which must all give the same bits. With an
  /// empty `d_out` there is no backward pass.
  BothPasses (*run)(const Trial& trial, const Array& d_out, Index copies);
};

/// Filled before `main`, by the files that a program links.
std::vector<Stack>& stacks();

/// Parameters under which no stage of the stack changes anything.
Parameters stages_off();

/// The table has no entry for a distance that the causal mask rules out.
inline Index least_distance(const Trial& trial) {
  return trial.parameters.causal ? 0 : -trial.shape.queries;
}

/// One forward kernel, at one head dim.
struct Site {
  Stack stack;
  Kernel kernel;
  int head_dim;

  bool is_reference() const { return stack.target == "reference"; }

  /// Runs a trial, and expects that just this kernel had work, and if there is a `d_out`, the
  /// backward kernel for its head dim.
  BothPasses run(const Trial& trial, const Array& d_out = {}, Index copies = 1) const;
};

std::ostream& operator<<(std::ostream& stream, const Site& site);

/// Prefill and decode of each stack, at every head dim that they are compiled for.
std::vector<Site> all_sites();

class SiteTest : public testing::TestWithParam<Site> {
 protected:
  /// Random operands, with every stage on.
  Trial stacked_trial(const Shape& shape);

  /// Runs forward and backward, and judges both by the oracle.
  void expect_accurate_passes(const Trial& trial, Index copies = 1);

  const Site& site = GetParam();
  const Format& element = site.stack.element;
  Random random = random_for_this_test();
};

/// The gradient of the table, from those of the pairs' scores.
Array sum_by_distance(const Trial& trial, const Array& d_scores);

}  // namespace heed::test
