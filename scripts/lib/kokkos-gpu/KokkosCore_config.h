// The headers of this folder stand before an installed Kokkos on the include path, and switch on
// its CUDA or HIP back end, for the architecture that a macro such as HEED_TARGET_sm_80 names. That
// compiles to objects; it cannot link, as the library has no GPU symbols.
#pragma once

#include_next <KokkosCore_config.h>

#undef KOKKOS_ENABLE_OPENMP
#define KOKKOS_ENABLE_SERIAL

#if defined(HEED_TARGET_sm_80)
#define KOKKOS_ENABLE_CUDA
#define KOKKOS_ARCH_AMPERE
#define KOKKOS_ARCH_AMPERE80
#elif defined(HEED_TARGET_sm_90) || defined(HEED_TARGET_sm_90a)
#define KOKKOS_ENABLE_CUDA
#define KOKKOS_ARCH_HOPPER
#define KOKKOS_ARCH_HOPPER90
#elif defined(HEED_TARGET_gfx90a)
#define KOKKOS_ENABLE_HIP
#define KOKKOS_ARCH_AMD_GPU
#define KOKKOS_ARCH_AMD_GFX90A
#elif defined(HEED_TARGET_gfx942)
#define KOKKOS_ENABLE_HIP
#define KOKKOS_ARCH_AMD_GPU
#define KOKKOS_ARCH_AMD_GFX942
#elif defined(HEED_TARGET_gfx950)
#define KOKKOS_ENABLE_HIP
#define KOKKOS_ARCH_AMD_GPU
#define KOKKOS_ARCH_AMD_GFX950
#else
#error "The target must be sm_80, sm_90, sm_90a, gfx90a, gfx942 or gfx950"
#endif
