#pragma once

// Makes the CPU kernels multiply bfloat16 by a dot product, on any machine.

#include <cstdint>

#include "cpu/src/simd/dot_product.hpp"

namespace heed::test {

/// The machine's instruction if it has one for vectors of this length, however slow; or else the
/// model.
const detail::cpu::DotProduct<float>& any_dot_product(std::int64_t lanes);

/// While it lives, the kernels use `any_dot_product`.
class WithDotProduct {
 public:
  WithDotProduct();
  ~WithDotProduct();
  WithDotProduct(const WithDotProduct&) = delete;
  WithDotProduct& operator=(const WithDotProduct&) = delete;

  /// The multiplications of one bfloat16 by another, since it was last asked.
  static std::int64_t take_count();

 private:
  detail::cpu::DotProduct<float> counting_;
  const detail::cpu::DotProduct<float>* before_;
};

}  // namespace heed::test
