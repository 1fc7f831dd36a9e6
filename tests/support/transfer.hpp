#pragma once

// Bytes between the host and any memory that the default execution space reaches. These are
// compiled once, as Kokkos::deep_copy is slow to compile for each type of View. They return when
// the copy is done.

#include <cstddef>

namespace heed::test {

void copy_to_device(void* to, const void* from, std::size_t bytes);
void copy_to_host(void* to, const void* from, std::size_t bytes);

/// Fills the memory after the first `bytes` with copies of them, until there are `count` in all.
void repeat_on_device(void* data, std::size_t bytes, std::size_t count);

/// Whether it holds what that would leave.
bool repeats_on_device(const void* data, std::size_t bytes, std::size_t count);

}  // namespace heed::test
