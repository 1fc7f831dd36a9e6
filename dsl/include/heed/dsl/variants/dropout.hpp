#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {
namespace builtin_impl {

/// One half of a 64-bit key for a query row, by the output function of SplitMix64.
struct DropoutRowKey {
  using Argument = int;
  static constexpr const char* name = "dropout_key";

  KOKKOS_FUNCTION static std::uint64_t mix(std::uint64_t z, int word) {
    z += 0x9e3779b97f4a7c15ULL * (static_cast<std::uint32_t>(word) + 1ULL);
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
    return z ^ z >> 31;
  }

  KOKKOS_FUNCTION int value(int batch, int head, int position) const {
    return static_cast<int>(mix(mix(mix(seed, batch), head), position) >> shift);
  }

  std::uint64_t seed;
  int shift;
};

/// 31 random bits for a pair, by two rounds of MurmurHash3's finaliser, which fill vector lanes.
struct DropoutDraw {
  using Argument = int;
  static constexpr const char* name = "dropout_draw";

  KOKKOS_FUNCTION static std::uint32_t mix(std::uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
  }

  KOKKOS_FUNCTION static int value(int low, int high, int position) {
    return static_cast<int>(
        mix(mix(static_cast<std::uint32_t>(position ^ low)) ^ static_cast<std::uint32_t>(high)) >>
        1);
  }
};

}  // namespace builtin_impl

/// Sets each weight to 0 with probability `rate`, and divides the rest by `1 - rate` (Srivastava et
/// al. 2014, "Dropout"). The draw is a function of the seed, the sequence, the head and the two
/// positions, so it is the same on every back end, and in a cached step.
[[nodiscard]] auto Dropout(double rate, std::integral auto seed) {
  using namespace placeholders;
  if (!(rate >= 0) || rate >= 1) {
    authoring::fail("Dropout", {"rate is ", rate, ", expected at least 0 and less than 1"});
  }
  const auto key = [seed](int shift) {
    return call(builtin_impl::DropoutRowKey{static_cast<std::uint64_t>(seed), shift}, batch, head,
                q_pos);
  };
  const auto draw = call(builtin_impl::DropoutDraw{}, key(0), key(32), k_pos);
  return Reweight(where(draw < static_cast<int>(std::ldexp(rate, 31)), 0.0, 1 / (1 - rate)));
}

}  // namespace heed
