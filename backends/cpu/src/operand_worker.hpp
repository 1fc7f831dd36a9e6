#pragma once

#include "cpu/src/context.hpp"
#include "cpu/src/operands.hpp"
#include "cpu/src/scratch.hpp"

namespace heed::detail::cpu {

/// One thread's share of an operand that runs alone. A task is one block.
template <class Real>
class OperandWorker {
 public:
  static constexpr const char* name = "operand stages";

  OperandWorker(const Context<Real>& context, Scratch<Real>& scratch)
      : context_(context),
        operands_(context, scratch),
        rows_(scratch.take_spread(context.plan.block_rows, context.problem.q.extent[3])) {}

  void run(const Region& task, const Region&) {
    const Array& out = context_.problem.out;
    operands_.load(Side::queries, task, rows_);
    context_.ops.store(rows_, query_rows(out, task, {0, out.extent[3]}));
  }

 private:
  const Context<Real>& context_;
  Operands<Real> operands_;
  Rows<Real> rows_;
};

}  // namespace heed::detail::cpu
