#pragma once

// The emulated instructions of a Hopper warpgroup.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "emulator/arch.hpp"

namespace heed::test::emulator {

/// A product reads scratch only at its wait, and its sums are NaN from its commit until then. It
/// throws Fault if it lacks a fence: a proxy fence between the last write to its tile and its
/// issue, or a wgmma fence between the last access to its sums and its issue.
class WarpgroupArch : public Arch {
 public:
  using Arch::Arch;

  static std::uint32_t opaque_zero() { return 0; }
  static std::int64_t fetch_increment(unsigned long long* counter) {
    return static_cast<std::int64_t>((*counter)++);
  }
  template <int Kept>
  static void setmaxnreg_dec() {}
  template <int Total>
  static void setmaxnreg_inc() {}

  void mbarrier_init(Address mbarrier, int arrivals);
  void mbarrier_arrive_after_copies(Address mbarrier);
  void mbarrier_arrive_as_warp(Address mbarrier);
  void mbarrier_wait(Address mbarrier, int parity);

  void producer_barrier() { any_in_warpgroup(false); }
  bool any_in_warpgroup(bool condition);
  void fence_proxy_async() { proxy_fence_ = memory().now(); }
  static std::uint64_t scratch_address(Address address) { return address; }

  template <class Sums>
  void wgmma_fence(Sums& sums) {
    fenced_ = std::as_bytes(std::span(sums));
    fenced_contents_.assign(fenced_.begin(), fenced_.end());
  }

  template <class T, bool Transposed, int Columns>
  void wgmma(const std::uint32_t (&a)[4], std::uint64_t b, bool adds, float* upper, float* lower) {
    issue({std::to_array(a),
           b,
           std::same_as<T, bfloat16>,
           Transposed,
           adds,
           Columns,
           {upper, lower},
           proxy_fence_});
  }

  void wgmma_commit();

  template <class Sums>
  void wgmma_wait(Sums&) {
    await();
  }

 private:
  struct Product {
    std::array<std::uint32_t, 4> a;
    std::uint64_t descriptor;
    bool brain;
    bool transposed;
    bool adds;
    int columns;
    std::array<float*, 2> sums;  ///< the lane's two rows
    std::uint64_t proxy_fence;   ///< the time of the lane's last before it
  };

  struct Hidden {
    float* place;
    float value;
  };

  void arrive(Address address);
  void issue(const Product& product);
  void await();
  template <class T>
  static void multiply(std::span<void* const> lanes, std::size_t index);

  std::vector<Product> products_;
  std::size_t committed_ = 0;  ///< how many of them
  std::vector<Hidden> hidden_;
  std::uint64_t proxy_fence_ = 0;
  std::span<const std::byte> fenced_;  ///< the sums of a wgmma fence since the last wait
  std::vector<std::byte> fenced_contents_;
};

}  // namespace heed::test::emulator
