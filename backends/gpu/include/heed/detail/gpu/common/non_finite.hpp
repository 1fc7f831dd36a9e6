#pragma once

// Retries of rows whose output is not finite. A matrix product cannot skip a masked key, so a NaN
// or an infinity in that key's row of V would spread to every query, as 0 times it is NaN.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/scalar.hpp"
#include "heed/detail/gpu/common/chunk_layout.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

__extension__ using Uint128 = unsigned __int128;

/// How one pass over the keys treats V. The first pass uses it as it is. A `guarded` retry zeroes
/// the entries that are not finite, and NonFiniteFixUp accounts for them. A `scaled` retry also
/// scales V down, in case a sum of huge values overflowed.
enum class Retry { none, guarded, scaled };

template <class Real>
HEED_DETAIL_KERNEL bool is_finite(Real x) {
  return abs(x) < highest<Real>;
}

/// float16 needs no scaled retry, since no sum of its values overflows a float.
template <class T>
inline constexpr Retry last_retry = std::same_as<T, float16> ? Retry::guarded : Retry::scaled;

/// The factor on V in scratch. 2^-32 offsets the sum over a row, which has fewer than 2^31 keys.
template <class Real>
HEED_DETAIL_KERNEL Real value_scale(Retry retry) {
  return retry == Retry::scaled ? Real{0x1p-32} : Real{1};
}

/// Copies the tiles of V in one pass. In a retry, an entry that is not finite becomes 0.
template <class Mma, class Traits>
class ValueCopy {
  using T = typename Mma::Element;
  using Real = typename Mma::Real;

 public:
  HEED_DETAIL_KERNEL ValueCopy(typename Mma::arch_type& arch, const Problem& problem,
                               const Region& pairs, Retry retry)
      : copy_(cache_of<Mma, Traits, Side::values>(arch, problem, pairs)), retry_(retry) {}

  template <class Wanted = EveryRow>
  HEED_DETAIL_KERNEL void start(int first_key, int keys, Address tile, Wanted wanted = {}) {
    if (retry_ == Retry::none) return copy_.start(first_key, keys, tile, wanted);
    copy_.gather(first_key, keys, tile, wanted, [&](T entry) {
      const auto x = static_cast<Real>(entry);
      return static_cast<T>(is_finite(x) ? x * value_scale<Real>(retry_) : 0);
    });
  }

  HEED_DETAIL_KERNEL void finish(Address tile) {
    if (retry_ == Retry::none) copy_.finish(tile);
  }

 private:
  CacheCopy<Mma, Traits> copy_;
  Retry retry_;
};

/// Adds the infinities and NaNs that ValueCopy zeroed, to just the rows in which their key has
/// weight. All other outputs keep the bits that a first pass over finite values would give.
template <class Mma, class Traits>
class NonFiniteFixUp {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;

  /// A bit for each of the thread's entries of the output.
  using Entries = std::conditional_t<Mma::rows * Mma::features <= 64, std::uint64_t, Uint128>;

 public:
  HEED_DETAIL_KERNEL NonFiniteFixUp(Arch& arch, const Problem& problem, const Region& pairs)
      : arch_(arch), problem_(problem), pairs_(pairs) {}

  /// Notes which entries of the output give weight to a zeroed entry of this tile of V.
  HEED_DETAIL_KERNEL void note(const Tile& tile, const Real (&weights)[Mma::rows][Mma::keys]) {
    HEED_DETAIL_ROLLED
    for (int key = 0; key < tile.keys; ++key) {
      const int from_mine = key - Mma::key(opaque(arch_.lane()), 0);
      // Bit r says that row r has a positive weight, and bit 16 + r a negative one.
      std::uint32_t weighted_rows = 0;
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        Real weight = 0;
        HEED_DETAIL_UNROLL
        for (int i = 0; i < Mma::keys; ++i)
          weight = Mma::key(0, i) == from_mine ? weights[r][i] : weight;
        if (weight != 0) weighted_rows |= (weight < 0 ? 1U << 16 : 1U) << r;
      }
      weighted_rows = Mma::across_row(arch_, weighted_rows,
                                      [](std::uint32_t a, std::uint32_t b) { return a | b; });
      HEED_DETAIL_ROLLED
      for (Real sign = 1; weighted_rows != 0; sign = -sign, weighted_rows >>= 16)
        note_key(tile.first_key + key, sign, weighted_rows);
    }
  }

  HEED_DETAIL_KERNEL void add_to(Real (&out)[Mma::rows][Mma::features]) const {
    if ((plus_infinity_ | minus_infinity_) == 0) return;
    HEED_DETAIL_UNROLL
    for (int n = 0; n < Mma::rows * Mma::features; ++n) {
      Real& entry = out[n / Mma::features][n % Mma::features];
      if ((plus_infinity_ >> n & 1) != 0) entry += highest<Real>;
      if ((minus_infinity_ >> n & 1) != 0) entry += lowest<Real>;
    }
  }

 private:
  HEED_DETAIL_KERNEL void note_key(int key, Real sign, std::uint32_t weighted_rows) {
    const auto v = cache_of<Mma, Traits, Side::values>(arch_, problem_, pairs_);
    Entries column = 0;  // feature 0 of the rows that weigh the key
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r)
      column |= Entries{weighted_rows >> r & 1} << (r * Mma::features);
    HEED_DETAIL_ROLLED
    for (int f = 0; f < Mma::features; ++f) {
      const int feature = Mma::feature(opaque(arch_.lane()), f);
      if (feature >= v.columns()) break;
      const Real x = sign * static_cast<Real>(v.entry(key, feature));
      if (!(x < highest<Real>)) plus_infinity_ |= column << f;
      if (!(x > lowest<Real>)) minus_infinity_ |= column << f;
    }
  }

  Arch& arch_;
  const Problem& problem_;
  const Region& pairs_;
  // The entries to which +inf must be added, and those for -inf. A NaN sets both bits.
  Entries plus_infinity_ = 0;
  Entries minus_infinity_ = 0;
};

}  // namespace heed::detail::gpu
