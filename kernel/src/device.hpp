#pragma once

// The little that the runtime asks of CUDA or HIP, and its likeness on a CPU.

#include <stdexcept>
#include <string>

#include "heed/dsl/support/error.hpp"
#include "heed/kernel/runtime.hpp"

namespace heed::detail::exported {

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

#if defined(KOKKOS_ENABLE_CUDA)
#define HEED_DETAIL_GPU(name) cuda##name
#else
#define HEED_DETAIL_GPU(name) hip##name
#endif

inline void expect_success(HEED_DETAIL_GPU(Error_t) status) {
  if (status == HEED_DETAIL_GPU(Success)) return;
  throw std::runtime_error(std::string("heed: ") + Space::name() + ": " +
                           HEED_DETAIL_GPU(GetErrorString)(status));
}

/// Makes a device the thread's current one, for a time.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device) : device_(device) {
    expect_success(HEED_DETAIL_GPU(GetDevice)(&before_));
    expect_success(HEED_DETAIL_GPU(SetDevice)(device));
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() {
    if (before_ != device_) static_cast<void>(HEED_DETAIL_GPU(SetDevice)(before_));
  }

 private:
  int device_;
  int before_ = 0;
};

inline int device_of_kokkos() { return Kokkos::device_id(); }
inline bool differs_by_thread(void* stream) { return stream == HEED_DETAIL_GPU(StreamPerThread); }
inline void check_launch() { expect_success(HEED_DETAIL_GPU(GetLastError)()); }

inline Space instance_on(const char*, void* stream) {
  return Space(static_cast<HEED_DETAIL_GPU(Stream_t)>(stream));
}

#undef HEED_DETAIL_GPU
#else

struct CurrentDevice {
  explicit CurrentDevice(int) {}
};

inline int device_of_kokkos() { return 0; }
inline bool differs_by_thread(void*) { return false; }
inline void check_launch() {}

inline Space instance_on(const char* kernel, void* stream) {
  if (stream != nullptr) fail(kernel, {"a stream is given, expected none on the CPU"});
  return {};
}

#endif

}  // namespace heed::detail::exported
