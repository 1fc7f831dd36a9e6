#pragma once

// Highway's scalable targets are left out: accumulators are arrays of vectors, which need a size at
// compile time. Arm machines with SVE use NEON.
// SSSE3 is left out too, as almost every machine that has it has SSE4.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)
