#pragma once

// The memory that an emulated team sees, with every access checked.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "heed/detail/core/backward/gradients.hpp"

namespace heed::test::emulator {

/// Accesses by a whole hardware warp, counted only on request.
struct BankCount {
  std::int64_t accesses = 0;
  std::int64_t conflicts = 0;  ///< the extra cycles that they take
};

/// The bytes read at each address of an input, counted only on request.
using Reads = std::map<const void*, std::size_t>;

class Memory {
 public:
  Memory(const detail::Problem& problem, const detail::Gradients& gradients, int scratch_bytes,
         int threads, int hardware_lanes, BankCount* count, Reads* reads = nullptr);

  /// For a new team: fills scratch with bytes that are NaN in every type.
  void reset();

  /// Throws Fault unless the access is aligned, and lies within one input, or within one output.
  void check_operand(const void* address, std::size_t size, bool writes);

  bool has_read() const { return has_read_; }
  bool has_written() const { return has_written_; }

  /// Checks an access to scratch as `check_operand` does, and returns the bytes.
  std::byte* scratch(int thread, std::uint32_t address, std::uint32_t size) {
    if (address % size != 0 || std::size_t{address} + size > scratch_.size()) fail(address, size);
    if (count_ != nullptr) trace_[thread].push_back({address, size});
    return &scratch_[address];
  }

  /// A chunk as wgmma reads it, which is through no bank.
  const std::byte* chunk(std::uint32_t address) const {
    if (address % 16 != 0 || std::size_t{address} + 16 > scratch_.size()) fail(address, 16);
    return &scratch_[address];
  }

  // wgmma reads scratch through the async proxy, which sees only the writes that came before a
  // proxy fence. Time counts the writes.

  std::uint64_t now() const { return now_; }
  std::uint64_t written_at(std::uint32_t address) const { return written_at_[address / 16]; }

  /// Writes within one chunk, to bytes that `scratch` gave.
  void write(std::byte* to, const void* from, std::size_t size) {
    std::memcpy(to, from, size);
    written_at_[(to - scratch_.data()) / 16] = ++now_;
  }

  /// A copy that has not landed.
  struct Copy {
    std::byte* to;
    std::array<std::uint32_t, 4> words;
  };

  /// An mbarrier. The copies that count towards a phase land only when someone has waited for it.
  struct Mbarrier {
    int arrivals = 0;
    int missing = 0;
    int phase = 0;
    std::vector<Copy> copies;
  };

  Mbarrier& mbarrier(std::uint32_t address) { return mbarriers_[address]; }

  /// At a barrier: counts the conflicts of the accesses since the last.
  void count_conflicts();

 private:
  struct Access {
    std::uint32_t address;
    std::uint32_t size;
  };

  [[noreturn]] void fail(std::uint32_t address, std::uint32_t size) const;
  void count_one(std::span<const std::vector<Access>> lanes, std::size_t index);

  std::vector<std::span<const std::byte>> inputs_;
  std::vector<std::span<const std::byte>> outputs_;
  std::vector<std::byte> scratch_;
  std::vector<std::uint64_t> written_at_;  ///< for each chunk of scratch
  std::uint64_t now_ = 0;
  bool has_read_ = false;  ///< an operand, in any team
  bool has_written_ = false;
  std::map<std::uint32_t, Mbarrier> mbarriers_;
  std::vector<std::vector<Access>> trace_;
  std::size_t hardware_lanes_;
  BankCount* count_;
  Reads* reads_;
};

}  // namespace heed::test::emulator
