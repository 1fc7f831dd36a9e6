#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "heed/dsl/authoring.hpp"

namespace heed {

/// Which keys have buckets of their own: all, as in T5's encoder, or those that do not come after
/// the query, as in its decoder.
enum class Buckets { two_way, one_way };

namespace builtin_impl {

/// The bucket of a distance that is not negative. The first half of the buckets take one distance
/// each, and the rest grow geometrically.
class DistanceBucket {
 public:
  using Argument = int;
  static constexpr const char* name = "bucket";

  DistanceBucket(int buckets, int max_dist)
      : exact_(buckets / 2),
        last_(buckets - 1),
        rate_((buckets - exact_) / std::log(static_cast<double>(max_dist) / exact_)) {}

  KOKKOS_FUNCTION int value(int distance) const {
    if (distance < exact_) return distance;
    // Some distances lie exactly on an edge. This is more than the rounding that could put them
    // below it.
    constexpr double nudge = 1 + 16 * DBL_EPSILON;
    const double steps = rate_ * std::log(static_cast<double>(distance) / exact_ * nudge) * nudge;
    return static_cast<int>(Kokkos::min<double>(exact_ + std::floor(steps), last_));
  }

  KOKKOS_FUNCTION Interval<int> bounds(Interval<int> distance) const {
    return {value(distance.lo), value(distance.hi)};
  }

 private:
  int exact_;
  int last_;
  double rate_;
};

}  // namespace builtin_impl

/// Adds T5's learned bias for each bucket of distances (Raffel et al. 2020, "Exploring the Limits
/// of Transfer Learning"). `table` is (buckets, heads), as T5 stores it; two-way, its second half
/// is for the keys after the query. T5 also sets the scale to 1.
template <class Table>
[[nodiscard]] auto BucketedBias([[maybe_unused]] const Table& table,
                                [[maybe_unused]] Buckets direction = Buckets::two_way,
                                [[maybe_unused]] std::int64_t max_dist = 128) {
  using namespace placeholders;
  if constexpr (authoring::FloatingView<Table, 2>) {
    const char* const stage = "BucketedBias";
    const int ways = direction == Buckets::two_way ? 2 : 1;
    const int buckets =
        authoring::checked_count(stage, "the number of buckets", table.extent(0), 2 * ways) / ways;
    const builtin_impl::DistanceBucket bucket(
        buckets, authoring::checked_count(stage, "max_dist", max_dist, buckets / 2 + 1));
    const auto ahead = k_pos - q_pos;
    const auto distance = max(-ahead, (ways - 1) * ahead);  // one-way, later keys are at 0
    const auto entry = where(ahead > 0, (ways - 1) * buckets, 0) + call(bucket, max(distance, 0));
    return Bias(lookup(named_table(stage, "table", table, {TableAxis::heads}), entry, head));
  } else {
    static_assert(authoring::never<Table>,
                  "heed: BucketedBias takes a floating-point View of shape (buckets, heads).");
    return authoring::Refused{};
  }
}

}  // namespace heed
