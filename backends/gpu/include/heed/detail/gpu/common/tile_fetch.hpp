#pragma once

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/distance_rows.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"
#include "heed/detail/gpu/common/values.hpp"

namespace heed::detail::gpu {

/// Finds a task's tiles, and puts in a buffer what each needs: K, V and the rows of distances.
template <class Form, class Fused, class Traits>
class TileFetch {
  using Machine = typename Form::machine_type;
  using Layout = ScratchLayout<Form>;
  static constexpr bool has_values = Traits::stop == Stop::output;

 public:
  HEED_DETAIL_KERNEL TileFetch(Machine& machine, const Problem& problem, const Fused& fused,
                               const Region& pairs, Attempt attempt)
      : machine_(machine),
        fused_(fused),
        pairs_(pairs),
        keys_(cache_of<Form, Traits, Side::keys>(machine, problem, pairs)),
        values_(machine, problem, pairs, attempt),
        walk_(pairs.keys) {}

  /// The next that bounds do not rule out.
  HEED_DETAIL_KERNEL Tile find() {
    return walk_.next(machine_, pairs_.keys, [&](Range keys) {
      return coverage_of<typename Form::Real>(fused_.mask, pairs_.with_keys(keys));
    });
  }

  HEED_DETAIL_KERNEL CacheCopy<Form, Traits>& keys() { return keys_; }
  HEED_DETAIL_KERNEL ValueTiles<Form, Traits>& values() { return values_; }

  // As those of TileCopy, for all that a buffer holds.

  HEED_DETAIL_KERNEL void start(const Tile& tile, Address buffer) {
    if constexpr (!Traits::given_scores) keys_.start(tile.first_key, tile.keys, buffer);
    if constexpr (has_values) values_.start(tile.first_key, tile.keys, buffer + Layout::tile);
    DistanceRows<Form>(machine_, buffer).fill(fused_.score, pairs_, tile.first_key);
  }

  HEED_DETAIL_KERNEL void finish([[maybe_unused]] Address buffer) {
    if constexpr (!Traits::given_scores) keys_.finish(buffer);
    if constexpr (has_values) values_.finish(buffer + Layout::tile);
  }

 private:
  Machine& machine_;
  const Fused& fused_;
  const Region& pairs_;
  CacheCopy<Form, Traits> keys_;
  ValueTiles<Form, Traits> values_;
  TileWalk<Form> walk_;
};

}  // namespace heed::detail::gpu
