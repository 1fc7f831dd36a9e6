#pragma once

// Matrix products by an instruction that multiplies pairs of bfloat16, and adds both to a float.
// Such instructions flush subnormals, so only numbers within certain Magnitudes are given to them.

#include <cstdint>

#include "cpu/src/common/matrix.hpp"
#include "cpu/src/common/prefetcher.hpp"

namespace heed::detail::cpu {

/// Two bfloat16 that are adjacent along the axis of the sum. The first is the low half.
using Pair = std::uint32_t;

/// Zero, and the numbers whose absolute value is at least `least` and below `limit`.
struct Magnitudes {
  bool contains(double x) const { return x == 0 || (least <= abs(x) && abs(x) < limit); }

  float least;
  float limit;
};

/// The arguments of c[r][n] = rescale[n] * c[r][n] + factor * (the sum over t of a(r, t) · b[t][n])
/// / lift, where a(r, t) is broadcast. Whole vectors of columns are computed.
template <class Real>
struct PairProduct {
  const Pair* a;
  std::int64_t row_stride;   ///< of a
  std::int64_t term_stride;  ///< of a
  Rows<Pair> b;
  std::int64_t terms;
  Rows<Real> c;
  std::int64_t rows;
  std::int64_t columns;
  Real factor = 1;
  Real lift = 1;                  ///< a power of two
  bool adds = false;              ///< if not, c is overwritten
  const Real* rescale = nullptr;  ///< 1 if null
};

template <class Real>
struct DotProduct {
  const char* instruction;
  std::int64_t lanes;  ///< it serves only the tile arithmetic that has as many
  void (*multiply)(const PairProduct<Real>& product, Prefetcher& prefetcher);
};

/// This machine's, or null if it has none.
const DotProduct<float>* native_dot_product();

/// `native` or null, as the text of HEED_CPU_BFLOAT16 asks. If that is null or empty, `native` is
/// chosen if it is clearly faster than multiplying in float.
const DotProduct<float>* choose_dot_product(const DotProduct<float>* native, const char* setting);

/// The one that the kernels use, or null. Tests may replace it between calls.
const DotProduct<float>*& chosen_dot_product();

}  // namespace heed::detail::cpu
