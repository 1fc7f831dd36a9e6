#pragma once

// The emulated architecture: the instructions of a lane and of a warp, for any MMA traits.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <source_location>
#include <vector>

#include "emulator/memory.hpp"
#include "emulator/team.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/dsl/float16.hpp"

namespace heed::test::emulator {

using detail::gpu::Address;
using detail::gpu::Chunk;
using detail::gpu::Pack;

/// Converts by a table, since an emulated product converts many values.
template <class T>
float widened(T x) {
  static const auto table = [] {
    std::vector<float> all(1 << 16);
    for (std::size_t bits = 0; bits < all.size(); ++bits) {
      all[bits] = static_cast<float>(std::bit_cast<T>(static_cast<std::uint16_t>(bits)));
    }
    return all;
  }();
  return table[std::bit_cast<std::uint16_t>(x)];
}

class Arch {
 public:
  Arch(Team& team, Memory& memory, int warp, int lane, int lanes)
      : team_(team), memory_(memory), warp_(warp), lane_(lane), thread_(warp * lanes + lane) {}

  int lane() const { return lane_; }
  int warp() const { return warp_; }
  static int uniform(int x) { return x; }

  void barrier(const std::source_location& place = std::source_location::current()) {
    team_.barrier(place);
  }

  template <class T>
  T read(const T* from) const {
    memory_.check_operand(from, sizeof(T), false);
    T value;
    std::memcpy(&value, from, sizeof(T));
    return value;
  }

  template <class T>
  void write(T* to, const T& value) const {
    memory_.check_operand(to, sizeof(T), true);
    std::memcpy(to, &value, sizeof(T));
  }

  template <class T>
  T load(Address from) const {
    T value;
    std::memcpy(&value, memory_.scratch(thread_, from, sizeof(T)), sizeof(T));
    return value;
  }

  template <class T>
  void store(Address to, const T& value) const {
    memory_.write(memory_.scratch(thread_, to, sizeof(T)), &value, sizeof(T));
  }

  /// The destination is NaN from now until the wait: a real copy may land at any time between.
  void cp_async(const Chunk* from, bool valid, Address to);
  void cp_async_wait_all();

  template <class Value>
  Value shuffle_xor(Value x, int distance) {
    return std::bit_cast<Value>(exchange(std::bit_cast<std::uint32_t>(x), distance));
  }

  bool any(bool condition);
  void sync_warp() { any(false); }
  std::uint32_t ballot(bool condition);
  float sum_of_lanes(float x);
  double sum_of_lanes(double x);

  /// Subnormal results are 0, as on both GPUs.
  static float exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

  template <class T>
  static std::uint32_t pack(float low, float high) {
    return std::bit_cast<std::uint32_t>(std::array{T(low), T(high)});
  }

  void ldmatrix(Address row, std::uint32_t (&m)[4]);
  void ldmatrix_trans(Address row, std::uint32_t (&m)[4]);

  template <class T>
  void mma(const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1, float (&c)[4]);

  template <class T>
  void mfma(Pack<T, 4> a, Pack<T, 4> b, float* c);

 protected:
  Team& team() const { return team_; }
  Memory& memory() const { return memory_; }
  std::vector<Memory::Copy>& copies() { return copies_; }
  void land(std::vector<Memory::Copy>& copies) const;

 private:
  std::uint32_t exchange(std::uint32_t bits, int distance);

  Team& team_;
  Memory& memory_;
  int warp_;
  int lane_;
  int thread_;
  std::vector<Memory::Copy> copies_;
};

}  // namespace heed::test::emulator
