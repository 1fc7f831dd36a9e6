#pragma once

// What a call must mind while its stream is being captured into a CUDA or HIP graph.

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <stdexcept>
#include <string>

#include "heed/dsl/error.hpp"

#if defined(KOKKOS_ENABLE_CUDA)
#define HEED_DETAIL_GPU(name) cuda##name
#elif defined(KOKKOS_ENABLE_HIP)
#define HEED_DETAIL_GPU(name) hip##name
#endif

namespace heed::detail {

/// A kernel has 4 KiB of arguments, some of which Kokkos takes for its policy.
inline constexpr std::size_t kokkos_argument_bytes = 256;
inline constexpr std::size_t max_argument_bytes = (4 << 10) - kokkos_argument_bytes;

#if defined(HEED_DETAIL_GPU)

using Stream = HEED_DETAIL_GPU(Stream_t);

inline void expect_success(HEED_DETAIL_GPU(Error_t) status) {
  if (status == HEED_DETAIL_GPU(Success)) return;
  throw std::runtime_error(std::string("heed: ") + Kokkos::DefaultExecutionSpace::name() + ": " +
                           HEED_DETAIL_GPU(GetErrorString)(status));
}

inline bool is_being_captured(Stream stream) {
  auto status = HEED_DETAIL_GPU(StreamCaptureStatusNone);
  expect_success(HEED_DETAIL_GPU(StreamIsCapturing)(stream, &status));
  return status != HEED_DETAIL_GPU(StreamCaptureStatusNone);
}

/// While it lives, the thread may allocate without ending a capture, its own or another thread's.
/// That is sound for memory that outlives the graph.
class RelaxedCapture {
 public:
  RelaxedCapture() { expect_success(HEED_DETAIL_GPU(ThreadExchangeStreamCaptureMode)(&mode_)); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { static_cast<void>(HEED_DETAIL_GPU(ThreadExchangeStreamCaptureMode)(&mode_)); }

 private:
  HEED_DETAIL_GPU(StreamCaptureMode) mode_ = HEED_DETAIL_GPU(StreamCaptureModeRelaxed);
};

/// Kokkos passes a functor that is too large for a kernel's arguments through a buffer that the
/// next launch overwrites, so a graph would replay another kernel's. This throws Error for such a
/// one.
inline void expect_capturable(const Kokkos::DefaultExecutionSpace& space, const std::string& label,
                              std::size_t functor_bytes) {
#if defined(KOKKOS_IMPL_CUDA_USE_GRID_CONSTANT)
  constexpr std::size_t most = (32 << 10) - kokkos_argument_bytes;  // with __grid_constant__
#else
  constexpr std::size_t most = max_argument_bytes;
#endif
  if (functor_bytes <= most || !is_being_captured(space.HEED_DETAIL_GPU(_stream)())) return;
  fail("run",
       {"the kernel ", label, " has ", functor_bytes, " bytes of arguments, expected at most ",
        most, " in a captured graph; use fewer tables, or do not capture this call"});
}

#else

struct RelaxedCapture {};

#endif

/// No other space has graphs.
template <class Space>
void expect_capturable(const Space&, const std::string&, std::size_t) {}

/// Kokkos::parallel_for, in a way that a graph can hold.
template <class Policy, class Functor>
void launch_capturable(const std::string& label, const Policy& policy, const Functor& functor) {
  // Kokkos 4 calls the allocator at each launch of teams, though for no bytes.
  [[maybe_unused]] const RelaxedCapture relaxed;
  // The hint passes the functor as kernel arguments. Without it Kokkos may use constant memory,
  // where each launch waits for the one before. A functor that is too large has no such choice.
  if constexpr (sizeof(Functor) <= max_argument_bytes) {
    constexpr auto hint = Kokkos::Experimental::WorkItemProperty::HintLightWeight;
    Kokkos::parallel_for(label, Kokkos::Experimental::require(policy, hint), functor);
  } else {
    expect_capturable(policy.space(), label, sizeof(Functor));
    Kokkos::parallel_for(label, policy, functor);
  }
}

}  // namespace heed::detail
