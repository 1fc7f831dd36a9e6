// Rounds floats to bfloat16, and packs them in the Pairs that a DotProduct takes.

#if defined(HEED_CPU_PAIRING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_PAIRING_INL
#undef HEED_CPU_PAIRING_INL
#else
#define HEED_CPU_PAIRING_INL
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

/// Reads a Pairing's entries as bits, and notes the least and the greatest of their magnitudes.
class PairingReader {
  using Bits = Vector<Pair>;

 public:
  HWY_INLINE explicit PairingReader(const Pairing<float>& pairing)
      : from_(pairing.from), rows_(pairing.rows), columns_(pairing.columns), lift_(pairing.lift) {}

  /// What lies outside the matrix is 0.
  HWY_INLINE Bits operator()(std::int64_t row, std::int64_t column) {
    const Tag<float> d;
    const Tag<Pair> bits;
    if (row < 0 || row >= rows_ || column >= columns_) return hn::Zero(bits);
    auto x = hn::LoadU(d, from_[row] + column);
    if (column + lanes<float> > columns_)
      x = hn::IfThenElseZero(first_lanes<float>(columns_ - column), x);
    x = hn::Mul(x, hn::Set(d, lift_));
    const Bits magnitude = hn::BitCast(bits, hn::Abs(x));
    greatest_ = hn::Max(greatest_, magnitude);
    least_but_one_ = hn::Min(least_but_one_, hn::Sub(magnitude, hn::Set(bits, 1)));  // 0 wraps
    return hn::BitCast(bits, x);
  }

  HWY_INLINE bool was_within(Magnitudes allowed) const {
    const Tag<Pair> bits;
    return hn::GetLane(hn::MaxOfLanes(bits, greatest_)) < std::bit_cast<Pair>(allowed.limit) &&
           std::uint64_t{hn::GetLane(hn::MinOfLanes(bits, least_but_one_))} + 1 >=
               std::bit_cast<Pair>(allowed.least);
  }

 private:
  Rows<float> from_;
  std::int64_t rows_;
  std::int64_t columns_;
  float lift_;
  Bits greatest_ = hn::Zero(Tag<Pair>{});
  Bits least_but_one_ = hn::Set(Tag<Pair>{}, ~Pair{0});
};

/// Rounds to nearest, with ties away from zero.
HWY_INLINE void store_pairs(Vector<Pair> first, Vector<Pair> second, Pair* to) {
  const Tag<Pair> d;
  const auto half_ulp = hn::Set(d, 0x8000);
  hn::Store(hn::OrAnd(hn::ShiftRight<16>(hn::Add(first, half_ulp)), hn::Add(second, half_ulp),
                      hn::Set(d, 0xffff0000)),
            d, to);
}

inline bool pair_rows(const Pairing<float> pairing, std::int64_t zero_rows) {
  PairingReader read(pairing);
  Pair* to = pairing.to.data;
  for (std::int64_t row = -zero_rows; row < pairing.rows; row += 2, to += pairing.to.pitch) {
    for (std::int64_t column = 0; column < pairing.columns; column += lanes<float>)
      store_pairs(read(row, column), read(row + 1, column), to + column);
  }
  return read.was_within(pairing.allowed);
}

inline bool pair_columns(const Pairing<float> pairing) {
  const Tag<Pair> d;
  PairingReader read(pairing);
  for (std::int64_t row = 0; row < pairing.rows; ++row) {
    for (std::int64_t column = 0; column < pairing.columns; column += 2 * lanes<float>) {
      const auto low = read(row, column);
      const auto high = read(row, column + lanes<float>);
      store_pairs(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low),
                  pairing.to[row] + column / 2);
    }
  }
  return read.was_within(pairing.allowed);
}

#endif

template <class Real>
PairingOps<Real> pairing_ops() {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::same_as<Real, float>) return {pair_rows, pair_columns};
#endif
  return {};
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
