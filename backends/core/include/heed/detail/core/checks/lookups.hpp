#pragma once

// The host's search for a kept pair that reads outside a table.

#include <concepts>
#include <cstdint>

#include "heed/detail/core/checks/lookup_search.hpp"
#include "heed/detail/core/gather.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"

namespace heed::detail {

/// Tries each pair of a region, and throws OutOfRangeError.
template <class Fused>
void try_each_pair(const Fused& fused, const Region& region) {
  using Real = typename Fused::Real;
  for (std::int64_t batch = region.batches.begin; batch < region.batches.end; ++batch) {
    for (std::int64_t head = region.heads.begin; head < region.heads.end; ++head) {
      Region pair = region;
      pair.batches = {batch, batch + 1};
      pair.heads = {head, head + 1};
      for (std::int64_t query = region.queries.begin; query < region.queries.end; ++query) {
        for (std::int64_t key = region.keys.begin; key < region.keys.end; ++key) {
          const OutOfRange out_of_range = out_of_range_in_formula(
              fused.score, fused.mask, fused.weight, Exactly<Real>{pair.point<Real>(query, key)});
          if (!out_of_range.happens.lo) continue;
          pair.queries = {query, query + 1};
          throw OutOfRangeError(out_of_range_text(pair.with_keys({key, key + 1}), out_of_range));
        }
      }
    }
  }
}

/// OutOfRangeSearch::bound, for a copy of a formula.
template <bool Readable, class Fused>
struct OutOfRangeBound {
  OutOfRange operator()(const Region& region, std::int32_t longest_scan) const {
    const auto limit = [&]<class Op>([[maybe_unused]] Op& op) {
      if constexpr (std::same_as<Op, AssumedListed>) op.is_listed = is_listed;
      if constexpr (is_table<Op>) {
        op.contents = Readable ? Contents::entries : Contents::anything;
        op.longest_scan = longest_scan;
      }
    };
    for_each_op(fused.score, limit);
    for_each_op(fused.mask, limit);
    for_each_op(fused.weight, limit);
    return out_of_range_in_formula(fused.score, fused.mask, fused.weight,
                                   region.box<typename Fused::Real>());
  }

  mutable Fused fused;
  bool is_listed = false;
};

template <class Fused>
OutOfRangeSearch search_of(decltype(OutOfRangeSearch::bound) bound,
                           decltype(OutOfRangeSearch::look) look = {}) {
  return {bound, look, range_check_reads<Fused, Input::batch>,
          range_check_reads<Fused, Input::head, Input::kv_head>};
}

/// Throws OutOfRangeError. If the tables are `Readable` it finds every out-of-range look-up, except
/// those that depend on the score, which only a back end can work out.
template <bool Readable, class Fused>
void check_lookups(const Batch& sequences, const Fused& fused) {
  using Mask = typename Fused::mask_type;
  using Bound = OutOfRangeBound<Readable, Fused>;
  [[maybe_unused]] const auto look = [&fused](const auto& region) { try_each_pair(fused, region); };
  if constexpr (!Readable || range_check_reads<Fused, Input::score>) {
    refuse_out_of_range(sequences, Readable, search_of<Fused>(Bound{fused}));
  } else if constexpr (reads_list<Mask>) {
    KeyLists lists{};
    auto assuming =
        fused.with_mask(mask_with_driver<AssumedListed, needs_list<Mask>>(fused.mask, lists));
    using Assuming = decltype(assuming);
    refuse_out_of_range(sequences, lists,
                        search_of<Assuming>(OutOfRangeBound<true, Assuming>{assuming, true}, look),
                        search_of<Fused>(OutOfRangeBound<true, Assuming>{assuming, false}, look));
  } else {
    refuse_out_of_range(sequences, true, search_of<Fused>(Bound{fused}, look));
  }
}

}  // namespace heed::detail
