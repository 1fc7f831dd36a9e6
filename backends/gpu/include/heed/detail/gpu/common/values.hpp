#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"

namespace heed::detail::gpu {

__extension__ using Uint128 = unsigned __int128;

/// How one pass over the keys treats V. A matrix product cannot leave out the NaN of a masked key,
/// so rows that come out not finite are done again: first with care, and then with V scaled down,
/// in case the sum of huge values overflowed.
enum class Attempt { plain, guarded, shrunk };

template <class Real>
HEED_DETAIL_KERNEL bool is_finite(Real x) {
  return abs(x) < highest<Real>;
}

/// No sum of float16 values overflows a float.
template <class T>
inline constexpr Attempt last_attempt =
    std::same_as<T, float16> ? Attempt::guarded : Attempt::shrunk;

/// The factor on V in scratch.
template <class Real>
HEED_DETAIL_KERNEL Real scale_of(Attempt attempt) {
  return attempt == Attempt::shrunk ? Real{0x1p-32} : Real{1};
}

/// The tiles of V in one attempt. With care, an entry that is not finite is 0 in scratch.
template <class Form, class Traits>
class ValueTiles {
  using T = typename Form::Element;
  using Real = typename Form::Real;

 public:
  HEED_DETAIL_KERNEL ValueTiles(typename Form::machine_type& machine, const Problem& problem,
                                const Region& pairs, Attempt attempt)
      : copy_(cache_of<Form, Traits, Side::values>(machine, problem, pairs)), attempt_(attempt) {}

  template <class Wanted = EveryRow>
  HEED_DETAIL_KERNEL void start(int first_key, int keys, Address tile, Wanted wanted = {}) {
    if (attempt_ == Attempt::plain) return copy_.start(first_key, keys, tile, wanted);
    copy_.gather(first_key, keys, tile, wanted, [&](T entry) {
      const auto x = static_cast<Real>(entry);
      return static_cast<T>(is_finite(x) ? x * scale_of<Real>(attempt_) : 0);
    });
  }

  HEED_DETAIL_KERNEL void finish(Address tile) {
    if (attempt_ == Attempt::plain) copy_.finish(tile);
  }

 private:
  CacheCopy<Form, Traits> copy_;
  Attempt attempt_;
};

/// The entries that ValueTiles leaves out are added apart, to just the rows that weigh them. All
/// other bits are those of a plain attempt.
template <class Form, class Traits>
class LeftOut {
  using Machine = typename Form::machine_type;
  using Real = typename Form::Real;

  /// A bit for each of the thread's entries of the output.
  using Entries = std::conditional_t<Form::rows * Form::features <= 64, std::uint64_t, Uint128>;

 public:
  HEED_DETAIL_KERNEL LeftOut(Machine& machine, const Problem& problem, const Region& pairs)
      : machine_(machine), problem_(problem), pairs_(pairs) {}

  /// Notes which entries of the output weigh something that was left out of a tile.
  HEED_DETAIL_KERNEL void note(const Tile& tile, const Real (&weights)[Form::rows][Form::keys]) {
    HEED_DETAIL_ROLLED
    for (int key = 0; key < tile.keys; ++key) {
      const int from_mine = key - Form::key(opaque(machine_.lane()), 0);
      std::uint32_t weighs = 0;  // a bit for each row, and in the upper half, for a negative weight
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Form::rows; ++r) {
        Real weight = 0;
        HEED_DETAIL_UNROLL
        for (int i = 0; i < Form::keys; ++i)
          weight = Form::key(0, i) == from_mine ? weights[r][i] : weight;
        if (weight != 0) weighs |= (weight < 0 ? 1U << 16 : 1U) << r;
      }
      weighs = Form::across_row(machine_, weighs,
                                [](std::uint32_t a, std::uint32_t b) { return a | b; });
      HEED_DETAIL_ROLLED
      for (Real sign = 1; weighs != 0; sign = -sign, weighs >>= 16)
        note_key(tile.first_key + key, sign, weighs);
    }
  }

  HEED_DETAIL_KERNEL void add_to(Real (&out)[Form::rows][Form::features]) const {
    if ((rising_ | falling_) == 0) return;
    HEED_DETAIL_UNROLL
    for (int n = 0; n < Form::rows * Form::features; ++n) {
      Real& entry = out[n / Form::features][n % Form::features];
      if ((rising_ >> n & 1) != 0) entry += highest<Real>;
      if ((falling_ >> n & 1) != 0) entry += lowest<Real>;
    }
  }

 private:
  HEED_DETAIL_KERNEL void note_key(int key, Real sign, std::uint32_t weighs) {
    const auto v = cache_of<Form, Traits, Side::values>(machine_, problem_, pairs_);
    Entries column = 0;  // feature 0 of the rows that weigh the key
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Form::rows; ++r) column |= Entries{weighs >> r & 1} << (r * Form::features);
    HEED_DETAIL_ROLLED
    for (int f = 0; f < Form::features; ++f) {
      const int feature = Form::feature(opaque(machine_.lane()), f);
      if (feature >= v.width()) break;
      const Real x = sign * static_cast<Real>(v.entry(key, feature));
      if (!(x < highest<Real>)) rising_ |= column << f;
      if (!(x > lowest<Real>)) falling_ |= column << f;
    }
  }

  Machine& machine_;
  const Problem& problem_;
  const Region& pairs_;
  // The entries that are owed +inf, and those owed -inf. NaN is both.
  Entries rising_ = 0;
  Entries falling_ = 0;
};

}  // namespace heed::detail::gpu
