#pragma once

// A program that uses this links heed_test_heap, which replaces operator new.

#include <cstdint>
#include <functional>

namespace heed::test {

/// The calls of operator new, on any thread, during `action`.
std::int64_t allocations_of(const std::function<void()>& action);

}  // namespace heed::test
