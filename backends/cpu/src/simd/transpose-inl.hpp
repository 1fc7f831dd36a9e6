// The in-register transpose between rows of queries and panels.

#if defined(HEED_CPU_TRANSPOSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_TRANSPOSE_INL
#undef HEED_CPU_TRANSPOSE_INL
#else
#define HEED_CPU_TRANSPOSE_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

template <class Real>
inline constexpr std::int64_t square = 1;

template <class Real>
HWY_INLINE void transpose_strip(const Real* from, std::int64_t, Vector<Real> factor,
                                Rows<Real> to) {
  *to[0] = *from * hn::GetLane(factor);
}

#else

/// The side of a square that can be transposed within 16-byte blocks, where shuffles are cheap.
template <class Real>
inline constexpr std::int64_t square = 16 / sizeof(Real);

/// A vector whose 16-byte blocks come from addresses `stride` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const hn::TFromD<D>* from, std::int64_t stride) {
  constexpr std::int64_t blocks = hn::MaxLanes(D{}) / square<hn::TFromD<D>>;
  if constexpr (blocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Transposes `lanes` rows of `square` columns. The loads put each square in a block of its own.
template <class Real>
HWY_INLINE void transpose_strip(const Real* from, std::int64_t pitch, Vector<Real> factor,
                                Rows<Real> to) {
  const Tag<Real> d;
  constexpr int side = square<Real>;
  Vector<Real> rows[side];
#pragma GCC unroll 4
  for (int i = 0; i < side; ++i) rows[i] = load_blocks(d, from + i * pitch, side * pitch);
  // Each round is a perfect shuffle.
#pragma GCC unroll 2
  for (int round = 1; round < side; round *= 2) {
    Vector<Real> mixed[side];
#pragma GCC unroll 2
    for (int i = 0; i < side; i += 2) {
      mixed[i] = hn::InterleaveLower(d, rows[i / 2], rows[(i + side) / 2]);
      mixed[i + 1] = hn::InterleaveUpper(d, rows[i / 2], rows[(i + side) / 2]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < side; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 4
  for (int i = 0; i < side; ++i) hn::StoreU(hn::Mul(rows[i], factor), d, to[i]);
}

#endif

template <class Real>
void transpose(Rows<Real> from, std::int64_t rows, std::int64_t columns, Real factor,
               Rows<Real> to) {
  const auto scale = hn::Set(Tag<Real>{}, factor);
  for (std::int64_t row = 0; row < rows; row += lanes<Real>) {
    for (std::int64_t column = 0; column < columns; column += square<Real>) {
      transpose_strip(from[row] + column, from.pitch, scale,
                      Rows<Real>{to[column] + row, to.pitch});
    }
  }
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
