// The stack of tests/every_kernel on a real GPU. This file is built once for each form and element
// type.

#include "every_kernel/stack.hpp"

#if defined(HEED_TEST_CARD)

namespace heed::test {
namespace {

[[maybe_unused]] const bool added_stack = add_stack<HEED_TEST_TARGET, HEED_TEST_ELEMENT>();

}  // namespace
}  // namespace heed::test

#endif
