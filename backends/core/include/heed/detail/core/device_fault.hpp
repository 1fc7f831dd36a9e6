#pragma once

// How a kernel tells the host of a bad value, which the host could not read when it made the call.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <memory>

#include "heed/detail/dsl/support/config.hpp"

namespace heed::detail {

/// The argument that holds a bad value. It has copies of the names, since a graph's replay may find
/// the fault long after the call.
struct Culprit {
  char stage[32] = {};
  char name[32] = {};
};

/// A null name counts as empty.
HEED_DETAIL_FUNCTION Culprit culprit_named(const char* stage, const char* name) {
  const auto copy = [](const char* from, char(&to)[32]) {
    for (int n = 0; from != nullptr && n < 31 && from[n] != 0; ++n) to[n] = from[n];
  };
  Culprit culprit;
  copy(stage, culprit.stage);
  copy(name, culprit.name);
  return culprit;
}

/// A value that was `found` where one from `least` to `most` was expected.
struct DeviceFault {
  enum class Cause : std::uint8_t {
    setting,      ///< a length, start or offset of a sequence
    page,         ///< at entry `place` of a page table
    shared_slot,  ///< key `place` is appended to the same slot as a row of sequence `found`
    position,     ///< of row `place`
    index,        ///< on axis `place` of a table, at a pair
    list,         ///< on the list of keys of query `place`
    overflow      ///< of an operation on integers of `place` bits, at a pair
  };

  Cause cause = Cause::setting;
  Culprit culprit = {};
  std::int64_t batch = 0;
  std::int64_t found = 0;
  std::int64_t least = 0;
  std::int64_t most = 0;
  std::int64_t place = 0;
  std::int32_t head = 0;
  std::int32_t q_pos = 0;
  std::int32_t k_pos = 0;
};

/// Holds the first fault that kernels report, until the host takes it.
class FaultSlot {
 public:
  HEED_DETAIL_FUNCTION void report(const DeviceFault& fault) {
    if (Kokkos::atomic_compare_exchange(&state_, unsigned{empty}, unsigned{claimed}) != empty)
      return;
    fault_ = fault;
#if HEED_DETAIL_ON_DEVICE
    __threadfence_system();  // Kokkos's fence orders nothing for the host
#else
    Kokkos::memory_fence();
#endif
    Kokkos::atomic_store(&state_, unsigned{full});
  }

 private:
  friend class FaultLog;
  enum : unsigned { empty, claimed, full };

  unsigned state_ = empty;
  DeviceFault fault_;
};

/// Owns a FaultSlot in pinned host memory, which the host reads without waiting for the device.
class FaultLog {
 public:
  /// The slot is allocated on first use.
  FaultSlot* slot();

  /// Throws Error if the slot holds a fault, and empties it.
  void throw_if_reported();

 private:
  /// Prints a fault that nobody took.
  struct Release {
    void operator()(FaultSlot* slot) const;
  };

  std::unique_ptr<FaultSlot, Release> slot_;
};

}  // namespace heed::detail
