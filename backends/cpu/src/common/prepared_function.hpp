#pragma once

#include <cstdint>
#include <utility>

#include "cpu/src/common/scratch.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// One thread's instance of a TileFunction. It is prepared lazily, when first applied to a tile.
template <class Real>
class PreparedFunction {
 public:
  PreparedFunction(const TileFunction<Real>& function, Lanes axis, Isa isa, Scratch<Real>& scratch)
      : function_(function),
        axis_(axis),
        isa_(isa),
        memory_(scratch.take_bytes(static_cast<std::int64_t>(function.bytes))) {}

  explicit operator bool() const { return function_.tree != nullptr; }

  /// Evaluates the function on `pairs`, which is part of `tile`.
  void operator()(const Region& tile, const Region& pairs, Rows<Real> in, Rows<Real> out) {
    if (!is_for(tile)) function_.prepare(function_.tree, tile_ = tile, isa_, memory_);
    Range lines{pairs.keys.begin - tile_.keys.begin, pairs.keys.end - tile_.keys.begin};
    Range lanes{pairs.queries.begin - tile_.queries.begin, pairs.queries.end - tile_.queries.begin};
    if (axis_ == Lanes::keys) std::swap(lines, lanes);
    function_.apply(memory_, {lines, lanes, in.data, in.pitch, out.data, out.pitch}, isa_);
  }

 private:
  bool is_for(const Region& tile) const {
    return tile.keys == tile_.keys && tile.queries == tile_.queries && tile.heads == tile_.heads &&
           tile.batches == tile_.batches;
  }

  const TileFunction<Real>& function_;
  Lanes axis_;
  Isa isa_;
  void* memory_;
  Region tile_;
};

}  // namespace heed::detail::cpu
