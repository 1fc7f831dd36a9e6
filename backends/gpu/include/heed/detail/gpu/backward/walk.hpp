#pragma once

#include "heed/detail/gpu/backward/call.hpp"
#include "heed/detail/gpu/common/columns.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"
#include "heed/detail/gpu/common/weight_floor.hpp"

namespace heed::detail::gpu {

/// The tiles of a backward task that may have weight, last first: of keys, or if `Transposed`, of
/// queries. The region may have several heads that share K. `Tiling` has the length of a tile.
template <class Mma, class Fused, class Traits, bool Transposed, class Tiling = Mma>
class GradientWalk {
  static constexpr bool skips = may_decay<Fused, Traits> && !is_gathering<Mma>;

 public:
  template <class Call>
  HEED_DETAIL_KERNEL GradientWalk(typename Mma::arch_type& arch, const Call& call,
                                  const Region& pairs, const Columns& slots = {})
      : arch_(arch),
        pairs_(pairs),
        slots_(slots),
        mask_(call.fused.mask),
        floor_(call.fused,
               skips ? call.memory.norms.max_product(call.problem, pairs) : highest<float>),
        iterator_(columns()) {
    if constexpr (skips) floor_.set(call.memory.norms.least_lse(call.problem, pairs));
  }

  HEED_DETAIL_KERNEL Tile next() {
    return iterator_.next(arch_, columns(), [&](Range range) {
      Region tiles = pairs_;
      (Transposed ? tiles.queries : tiles.keys) = range;
      const Coverage coverage = coverage_of(tiles, range.size() > Tiling::tile_keys);
      // Rows that are not in use must be masked, or they would add to the tables.
      const bool has_spare_rows = (Transposed ? tiles.keys : tiles.queries).size() < team_rows<Mma>;
      return coverage == Coverage::full && has_spare_rows ? Coverage::partial : coverage;
    });
  }

 private:
  HEED_DETAIL_KERNEL Coverage coverage_of(const Region& tiles, [[maybe_unused]] bool is_run) const {
    if constexpr (is_gathering<Mma>) {
      return slots_.coverage<Mma, Transposed>(mask_, tiles);
    } else {
      return floor_.coverage(tiles, is_run);
    }
  }

  HEED_DETAIL_KERNEL Range columns() const {
    return pairs_.empty() ? Range{} : Transposed ? pairs_.queries : pairs_.keys;
  }

  typename Mma::arch_type& arch_;
  const Region& pairs_;
  Columns slots_;
  const typename Fused::mask_type& mask_;
  WeightFloor<Mma, Fused> floor_;
  TileIterator<Tiling> iterator_;
};

}  // namespace heed::detail::gpu
