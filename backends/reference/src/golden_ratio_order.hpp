#pragma once

#include <cstdint>
#include <numbers>
#include <numeric>

#include "heed/dsl/interval.hpp"

namespace heed::detail {

/// A low-discrepancy permutation of the numbers below `count`: every prefix is spread evenly over
/// them. The stride is `count` over the golden ratio, raised until it is coprime to `count`.
class GoldenRatioOrder {
 public:
  explicit GoldenRatioOrder(std::int64_t count)
      : count_(count),
        stride_(static_cast<std::int64_t>(static_cast<double>(count) / std::numbers::phi)) {
    while (count > 0 && std::gcd(stride_, count) != 1) ++stride_;
  }

  std::int64_t operator[](std::int64_t turn) const {
    return static_cast<std::int64_t>(Int128{turn} * stride_ % count_);
  }

 private:
  std::int64_t count_;
  std::int64_t stride_;
};

}  // namespace heed::detail
