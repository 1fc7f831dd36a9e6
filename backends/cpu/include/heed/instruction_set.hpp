#pragma once

namespace heed {

/// The instruction set that the CPU kernel picks on this machine, by Highway's name for it: "AVX2",
/// "AVX3" (AVX-512), "NEON" and so on.
const char* cpu_instruction_set();

}  // namespace heed
