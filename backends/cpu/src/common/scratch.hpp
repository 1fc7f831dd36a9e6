#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/src/simd/tile_ops.hpp"

namespace heed::detail::cpu {

/// A bump allocator for one thread's scratch. With null memory, it only measures what is needed.
template <class Real>
class Scratch {
 public:
  explicit Scratch(void* memory) : memory_(static_cast<std::byte*>(memory)) {
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    used_ = memory != nullptr ? static_cast<std::int64_t>(-address % cache_line) : cache_line;
  }

  void* take_bytes(std::int64_t bytes) {
    void* const taken = memory_ != nullptr ? memory_ + used_ : nullptr;
    used_ += round_up(bytes, cache_line);
    return taken;
  }

  /// Rows `pitch` apart, with the padding that TileOps::transpose asks for.
  template <class T = Real>
  Rows<T> take(std::int64_t rows, std::int64_t pitch) {
    const std::int64_t bytes = round_up(rows, widest_vector) * pitch * std::int64_t{sizeof(T)};
    return {static_cast<T*>(take_bytes(bytes)), pitch};
  }

  /// Rows that are an odd number of cache lines apart, so that a column spreads over all cache
  /// sets.
  template <class T = Real>
  Rows<T> take_spread(std::int64_t rows, std::int64_t columns) {
    constexpr std::int64_t per_line = cache_line / sizeof(T);
    return take<T>(rows, (round_up(columns, widest_vector) / per_line | 1) * per_line);
  }

  std::size_t bytes() const { return static_cast<std::size_t>(used_); }

 private:
  std::byte* memory_;
  std::int64_t used_;
};

}  // namespace heed::detail::cpu
