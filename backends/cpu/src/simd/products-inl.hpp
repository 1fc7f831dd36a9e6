// The register-blocked microkernel of prefill's two matrix products, Q·Kᵀ and P·V.

#if defined(HEED_CPU_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_PRODUCTS_INL
#undef HEED_CPU_PRODUCTS_INL
#else
#define HEED_CPU_PRODUCTS_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/src/simd/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

enum class Product { scores, output, guarded_output };

/// Scalar FMAs between two calls of Prefetcher::advance; a tuning value.
inline constexpr std::int64_t fmas_per_prefetch = 6144;

/// The arguments of c[r] = the sum over t of a(r, t) * b[t], where b and c are panels and a(r, t)
/// is broadcast. For the scores, a(r, t) is K[r][t]. For the output it is V[t][r], and c's old
/// value is rescaled and added.
template <class Real>
struct Factors {
  Rows<Real> a;
  const Real* b;
  std::int64_t terms;
  const Real* rescale;
  Real* c;
  Prefetcher& prefetcher;
};

template <Product Which, int RowCount, int Vectors, class Real>
HWY_INLINE void multiply_rows(const Factors<Real>& factors, std::int64_t first) {
  const Tag<Real> d;
  const std::int64_t row_stride = Which == Product::scores ? factors.a.pitch : 1;
  const std::int64_t term_stride = Which == Product::scores ? 1 : factors.a.pitch;
  const Real* a = factors.a.data + first * row_stride;
  const Real* b = factors.b;

  // Each tile's sums start from zero, which keeps the rounding error of a long row small.
  Vector<Real> sums[RowCount][Vectors];
#pragma GCC unroll 32
  for (int i = 0; i < RowCount * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(d);

  // The prefetch rate follows the count of scalar FMAs, whatever the vector length.
  const std::int64_t terms_per_prefetch =
      factors.prefetcher.is_idle() ? factors.terms
                                   : fmas_per_prefetch / (RowCount * Vectors * lanes<Real>);
  for (std::int64_t left = factors.terms; left > 0; left -= terms_per_prefetch) {
    factors.prefetcher.advance();
#pragma GCC unroll 4
    for (std::int64_t t = std::min(left, terms_per_prefetch); t > 0;
         --t, a += term_stride, b += panel_pitch<Real>) {
      Vector<Real> column[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) column[v] = hn::Load(d, b + v * lanes<Real>);
#pragma GCC unroll 16
      for (int r = 0; r < RowCount; ++r) {
        const auto entry = hn::Set(d, a[r * row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
          const auto sum = hn::MulAdd(entry, column[v], sums[r][v]);
          sums[r][v] = Which == Product::guarded_output
                           ? hn::IfThenElse(hn::Eq(column[v], hn::Zero(d)), sums[r][v], sum)
                           : sum;
        }
      }
    }
  }

  Real* const c = factors.c + first * panel_pitch<Real>;
#pragma GCC unroll 32
  for (int i = 0; i < RowCount * Vectors; ++i) {
    const std::int64_t lane = i % Vectors * lanes<Real>;
    Real* const to = c + i / Vectors * panel_pitch<Real> + lane;
    auto sum = sums[i / Vectors][i % Vectors];
    if constexpr (Which != Product::scores) {
      sum = hn::MulAdd(hn::Load(d, to), hn::Load(d, factors.rescale + lane), sum);
    }
    hn::Store(sum, d, to);
  }
}

template <int Vectors, Product Which, class Real>
HWY_NOINLINE void multiply(std::integral_constant<Product, Which>, const Factors<Real> factors,
                           std::int64_t rows) {
  // Two FMA units of latency 4 need 8 independent sums.
  std::int64_t row = 0;
  if constexpr (has_32_registers || Vectors == 1) {
    for (; row + 8 <= rows; row += 8) multiply_rows<Which, 8, Vectors>(factors, row);
  }
  for (; row + 4 <= rows; row += 4) multiply_rows<Which, 4, Vectors>(factors, row);
  for (; row < rows; ++row) multiply_rows<Which, 1, Vectors>(factors, row);
}

template <Product Which, class Real>
void multiply_panel(const Factors<Real>& factors, std::int64_t rows, std::int64_t queries) {
  constexpr std::integral_constant<Product, Which> which;
  HEED_CPU_CALL_FOR_VECTORS(multiply, queries, which, factors, rows);
}

template <class Real>
void score(Rows<Real> keys, std::int64_t key_count, std::int64_t head_dim, const Real* q,
           std::int64_t queries, Real* scores, Prefetcher& prefetcher) {
  multiply_panel<Product::scores, Real>({keys, q, head_dim, nullptr, scores, prefetcher}, key_count,
                                        queries);
}

template <class Real>
void accumulate(Rows<Real> values, std::int64_t key_count, std::int64_t head_dim,
                const Real* weights, const Real* rescale, std::int64_t queries, bool guarded,
                Real* out, Prefetcher& prefetcher) {
  const Factors<Real> factors{values, weights, key_count, rescale, out, prefetcher};
  if (guarded) {
    multiply_panel<Product::guarded_output>(factors, head_dim, queries);
  } else {
    multiply_panel<Product::output>(factors, head_dim, queries);
  }
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
