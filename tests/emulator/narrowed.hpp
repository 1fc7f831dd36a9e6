#pragma once

// Runs a float pipeline in float16 on an emulated GPU, for cases that are written once.

#include <vector>

#include "emulator/emulate.hpp"

namespace heed::test::emulator {

/// Points `array` at a packed float16 copy of itself, which it returns.
inline std::vector<float16> narrow(detail::Array& array) {
  const auto* const n = array.extent;
  std::vector<float16> copy(n[0] * n[1] * n[2] * n[3]);
  for (std::int64_t i = 0; i < std::ssize(copy); ++i) {
    copy[i] = float16(
        array.real(i / n[3] / n[2] / n[1], i / n[3] / n[2] % n[1], i / n[3] % n[2], i % n[3]));
  }
  array = {copy.data(),
           {n[0], n[1], n[2], n[3]},
           {n[1] * n[2] * n[3], n[2] * n[3], n[3], 1},
           detail::element_of<float16>,
           sizeof(float16),
           array.rank};
  return copy;
}

template <class Gpu>
struct InFloat16 : BackEnd<Gpu> {
  template <class Traits, int, class Fused>
  void run(detail::Problem problem, const Fused& fused, detail::WorkspaceLease& lease) const {
    [[maybe_unused]] const std::vector<float16> copies[] = {narrow(problem.q), narrow(problem.k),
                                                            narrow(problem.v)};
    using Narrow = detail::KernelTraits<float16, float, false, Traits::stop, Traits::pointwise>;
    BackEnd<Gpu>::template run<Narrow, 64>(problem, fused, lease);
  }
};

/// Q, K and V, at most 64 wide, are rounded to float16. The output stays float.
template <class Gpu, class Piped, class Out>
void emulate_in_float16(const Piped& pipeline, const Out& out) {
  detail::run_on(InFloat16<Gpu>{}, pipeline, out, nullptr);
}

}  // namespace heed::test::emulator
