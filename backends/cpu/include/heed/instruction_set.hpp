#pragma once

namespace heed {

/// The instruction set that the CPU kernel picks on this machine, by Highway's name for it: "AVX2",
/// "AVX3" (AVX-512), "NEON" and so on.
const char* cpu_instruction_set();

/// The instruction with which the CPU kernels multiply bfloat16, "VDPBF16PS" or "BFDOT"; or null if
/// they do so in float, because the machine has none that is faster.
const char* cpu_bfloat16_instruction();

}  // namespace heed
