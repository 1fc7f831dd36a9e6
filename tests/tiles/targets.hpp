#pragma once

#include <gtest/gtest.h>
#include <hwy/aligned_allocator.h>
#include <hwy/targets.h>

#include <cstdint>
#include <random>
#include <set>
#include <string>

#include "cpu/src/simd/tile_ops.hpp"

namespace heed::test {

using detail::cpu::Rows;
using detail::cpu::TileOps;
using Index = std::int64_t;

/// Calls `check` with the tile arithmetic of each target that the machine has, down to the last
/// resort.
template <class Real, class Check>
void for_each_target(const Check& check) {
  std::set<std::string> seen;
  hwy::SetSupportedTargetsForTest(0);
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    const TileOps<Real>& ops = detail::cpu::tile_ops<Real>();
    if (!seen.insert(ops.target).second) continue;
    SCOPED_TRACE(ops.target);
    check(ops);
  }
  hwy::SetSupportedTargetsForTest(0);
#if defined(__aarch64__)
  EXPECT_TRUE(seen.lower_bound("NEON") != seen.end() &&
              seen.lower_bound("NEON")->starts_with("NEON"));
#elif defined(__x86_64__)
  EXPECT_GT(seen.size(), 1);
#endif
}

/// Aligned rows of numbers drawn from [-1, 1].
template <class Real>
class Buffer : public Rows<Real> {
 public:
  Buffer(Index rows, Index row_pitch)
      : Rows<Real>{nullptr, row_pitch},
        memory_(hwy::AllocateAligned<Real>(static_cast<std::size_t>(rows * row_pitch + 1))) {
    static std::mt19937 engine;
    this->data = memory_.get();
    for (Index i = 0; i < rows * row_pitch; ++i)
      this->data[i] = std::uniform_real_distribution<Real>(-1, 1)(engine);
  }

  Rows<Real> rows() const { return {this->data, this->pitch}; }

 private:
  hwy::AlignedFreeUniquePtr<Real[]> memory_;
};

}  // namespace heed::test
