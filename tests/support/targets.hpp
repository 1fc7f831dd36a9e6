#pragma once

// The back ends, for a test that is written once for all.

#include <concepts>
#include <heed/heed.hpp>

#if defined(HEED_TEST_EMULATOR)
#include "emulator/emulate.hpp"
#endif

namespace heed::test {

/// A new host instance. It has this many threads if it is OpenMP's.
inline Kokkos::DefaultHostExecutionSpace host_instance([[maybe_unused]] int threads) {
#ifdef KOKKOS_ENABLE_OPENMP
  return Kokkos::OpenMP(threads);
#else
  return {};
#endif
}

// Each of these calls `use(back_end)`, and returns when its work is done. `variety`, from 0 to 2,
// picks the number of threads, or the order of an emulator's lanes.

template <class Space>
void on_space(const Space& space, const auto& use) {
  use(detail::BackEndOf<Space>{space});
  space.fence();
}

struct OnCpu {
  static constexpr const char* name = "cpu";
  static void with(int variety, const auto& use) { on_space(host_instance(variety + 1), use); }
};

#if defined(HEED_TEST_EMULATOR)
template <class Gpu>
struct OnEmulated {
  static constexpr const char* name = std::same_as<Gpu, emulator::Nvidia>   ? "nvidia"
                                      : std::same_as<Gpu, emulator::Hopper> ? "hopper"
                                      : std::same_as<Gpu, emulator::Amd>    ? "amd"
                                                                            : "portable";
  static void with(int variety, const auto& use) {
    use(emulator::BackEnd<Gpu, false>{{static_cast<emulator::Order>(variety)}, {}});
  }
};

using OnNvidia = OnEmulated<emulator::Nvidia>;
using OnHopper = OnEmulated<emulator::Hopper>;
using OnAmd = OnEmulated<emulator::Amd>;
using OnPortable = OnEmulated<emulator::OtherGpu>;
#else
/// The GPU, if Kokkos has one, stands for every form.
struct OnDefault {
  static constexpr const char* name = "default";
  static void with(int, const auto& use) { on_space(Kokkos::DefaultExecutionSpace(), use); }
};

using OnNvidia = OnDefault;
using OnHopper = OnDefault;
using OnAmd = OnDefault;
using OnPortable = OnDefault;
#endif

}  // namespace heed::test
