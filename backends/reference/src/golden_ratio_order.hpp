#pragma once

#include <cstdint>
#include <numbers>
#include <numeric>

#include "heed/dsl/interval.hpp"

namespace heed::detail {

/// The numbers below `count`, in an order whose every beginning is spread evenly over them: each is
/// a golden section further round a circle.
class GoldenRatioOrder {
 public:
  explicit GoldenRatioOrder(std::int64_t count)
      : count_(count),
        step_(static_cast<std::int64_t>(static_cast<double>(count) / std::numbers::phi)) {
    while (count > 0 && std::gcd(step_, count) != 1) ++step_;
  }

  std::int64_t operator[](std::int64_t turn) const {
    return static_cast<std::int64_t>(Int128{turn} * step_ % count_);
  }

 private:
  std::int64_t count_;
  std::int64_t step_;
};

}  // namespace heed::detail
