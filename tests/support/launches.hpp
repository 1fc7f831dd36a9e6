#pragma once

// Which kernels did the work of a call. Its lengths decide between prefill and decode, so a test
// that is meant for one of them must say so.

#include <gtest/gtest.h>

#include <algorithm>
#include <compare>
#include <functional>
#include <ostream>
#include <set>
#include <string_view>

namespace heed::test {

/// Only the emulator can tell that the redo of tasks that were not finite had work.
enum class Kernel { prefill, decode, backward, redo, gather };

struct Launch {
  Kernel kernel;
  std::string_view form;  ///< "cpu", or a GPU's "hopper", "nvidia", "tf32", "amd" or "portable"
  int head_dim = 0;       ///< that a GPU's kernel is compiled for

  auto operator<=>(const Launch&) const = default;
};

using Launches = std::set<Launch>;

std::ostream& operator<<(std::ostream& stream, Kernel kernel);
std::ostream& operator<<(std::ostream& stream, const Launch& launch);

/// The form in which a target runs a kernel on narrow heads. TF32 serves only prefill, and wgmma no
/// decode.
constexpr std::string_view mma_on(std::string_view target, Kernel kernel) {
  if (kernel == Kernel::prefill || (kernel == Kernel::backward && target == "hopper"))
    return target;
  return target == "hopper" ? "nvidia" : target == "tf32" ? "portable" : target;
}

/// The kernels that had work in `action`. The CPU launches no others, so Kokkos Tools give its
/// answer. A GPU may launch both prefill and decode, for each to leave the other's sequences alone,
/// so the back ends of targets.hpp call `note_gpu_launch`.
Launches launches_of(const std::function<void()>& action);

void note_gpu_launch(const Launch& launch, bool had_work);

/// Whether this kernel had work, in this form if one is named. Prefill must have left none to
/// decode. It may have some beside decode, as it also multiplies Q with tables.
testing::AssertionResult ran(const Launches& launches, Kernel kernel, std::string_view form = {});

/// A redo would hide a fast kernel's wrong NaN, so a test on ordinary numbers says that there was
/// none.
inline bool needed_redo(const Launches& launches) {
  return std::ranges::count(launches, Kernel::redo, &Launch::kernel) > 0;
}

}  // namespace heed::test
