#include "support/transfer.hpp"

#include <Kokkos_Core.hpp>
#include <cstdint>

namespace heed::test {
namespace {

using DeviceMemory = Kokkos::DefaultExecutionSpace::memory_space;
using BytePolicy = Kokkos::RangePolicy<Kokkos::IndexType<std::int64_t>>;

template <class ToMemory, class FromMemory>
void copy_bytes(void* to, const void* from, std::size_t bytes) {
  Kokkos::deep_copy(Kokkos::View<char*, ToMemory>(static_cast<char*>(to), bytes),
                    Kokkos::View<const char*, FromMemory>(static_cast<const char*>(from), bytes));
}

}  // namespace

void copy_to_device(void* to, const void* from, std::size_t bytes) {
  copy_bytes<DeviceMemory, Kokkos::HostSpace>(to, from, bytes);
}

void copy_to_host(void* to, const void* from, std::size_t bytes) {
  copy_bytes<Kokkos::HostSpace, DeviceMemory>(to, from, bytes);
}

void repeat_on_device(void* data, std::size_t bytes, std::size_t count) {
  auto* const first = static_cast<char*>(data);
  Kokkos::parallel_for(
      "repeat", BytePolicy(bytes, bytes * count),
      KOKKOS_LAMBDA(std::int64_t at) { first[at] = first[at % bytes]; });
  Kokkos::fence();
}

bool repeats_on_device(const void* data, std::size_t bytes, std::size_t count) {
  const auto* const first = static_cast<const char*>(data);
  std::int64_t differences = 0;
  Kokkos::parallel_reduce(
      "compare", BytePolicy(bytes, bytes * count),
      KOKKOS_LAMBDA(std::int64_t at, std::int64_t& sum) {
        if (first[at] != first[at - bytes]) ++sum;
      },
      differences);
  return differences == 0;
}

}  // namespace heed::test
