#pragma once

// The emulated instructions of a Hopper warpgroup.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <vector>

#include "emulator/machine.hpp"

namespace heed::test::emulator {

/// A product reads scratch only at its wait, and its sums are NaN from its commit until then.
class WarpgroupMachine : public Machine {
 public:
  using Machine::Machine;

  static std::uint32_t unknown_zero() { return 0; }
  static std::int64_t count(unsigned long long* counter) {
    return static_cast<std::int64_t>((*counter)++);
  }
  template <int Kept>
  static void give_up_registers() {}
  template <int Total>
  static void take_registers() {}

  void make_signal(Address signal, int arrivals);
  void arrive_after_copies(Address signal);
  void arrive_as_warp(Address signal);
  void await_signal(Address signal, int parity);

  void supplier_barrier() { any_in_warpgroup(false); }
  bool any_in_warpgroup(bool condition);
  static void show_scratch_to_products() {}
  static std::uint64_t scratch_address(Address address) { return address; }

  template <class Sums>
  static void begin_products(Sums&) {}

  template <class T, bool Transposed, int Columns>
  void wgmma(const std::uint32_t (&a)[4], std::uint64_t b, bool adds, float* upper, float* lower) {
    products_.push_back({std::to_array(a),
                         b,
                         std::same_as<T, bfloat16>,
                         Transposed,
                         adds,
                         Columns,
                         {upper, lower}});
  }

  void commit_products();

  template <class Sums>
  void await_products(Sums&) {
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
  };

  struct Hidden {
    float* place;
    float value;
  };

  void arrive(Address address);
  void await();
  template <class T>
  static void multiply(std::span<void* const> lanes, std::size_t index);

  std::vector<Product> products_;
  std::vector<Hidden> hidden_;
};

}  // namespace heed::test::emulator
