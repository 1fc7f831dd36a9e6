#include "every_kernel/stack.hpp"

namespace heed::test {
namespace {

BothPasses run_stack_plainly(const Trial& trial, const Array&, Index copies) {
  const StackOperands<float> operands(trial, copies);
  run_reference(operands.pipeline(), operands.out());
  Kokkos::fence();
  return operands.read();
}

[[maybe_unused]] const bool added_cpu =
    (stacks().push_back({form_of<variants::Stacked>(), "reference", run_stack_plainly}),
     add_stack<OnCpu, float>());

}  // namespace
}  // namespace heed::test
