#pragma once

// Accumulators are arrays of vectors, which must therefore have a size. Arm's SVE machines use
// NEON.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
