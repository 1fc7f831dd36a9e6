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

/// The arguments of c[r] = the sum over t of a(r, t) * b[t], where b and c are panels and a(r, t)
/// is broadcast. For the scores, a(r, t) is K[r][t]. For the output it is V[t][r], and c's old
/// value is rescaled and added. The rows of K or V are Rows, or a list of addresses.
template <class Real, class Operand>
struct Factors {
  Operand a;
  const Real* b;
  std::int64_t terms;
  const Real* rescale;
  Real* c;
  Prefetcher& prefetcher;
};

/// a(first + r, t), for one t after another.
template <Product Which, int RowCount, class Real, class Operand>
class Terms {
 public:
  Terms(Rows<Real> a, std::int64_t first) : pitch_(a.pitch), a_(a.data + first * row_stride()) {}
  Real operator[](int r) const { return a_[r * row_stride()]; }
  void advance() { a_ += Which == Product::scores ? 1 : pitch_; }

 private:
  std::int64_t row_stride() const { return Which == Product::scores ? pitch_ : 1; }

  std::int64_t pitch_;
  const Real* a_;
};

template <Product Which, int RowCount, class Real>
class Terms<Which, RowCount, Real, RowAddresses> {
  static constexpr bool by_key = Which == Product::scores;

 public:
  Terms(RowAddresses a, std::int64_t first) : next_(a), feature_(by_key ? 0 : first) {
#pragma GCC unroll 8
    for (int r = 0; r < RowCount && by_key; ++r) keys_[r] = static_cast<const Real*>(a[first + r]);
  }
  Real operator[](int r) const {
    return by_key ? keys_[r][feature_] : static_cast<const Real*>(*next_)[feature_ + r];
  }
  void advance() {
    if constexpr (by_key) {
      ++feature_;
    } else {
      ++next_;
    }
  }

 private:
  RowAddresses next_;
  std::int64_t feature_;
  const Real* keys_[RowCount] = {};
};

template <Product Which, int RowCount, int Vectors, class Real, class Operand>
HWY_INLINE void multiply_rows(const Factors<Real, Operand>& factors, std::int64_t first,
                              std::int64_t& until_prefetch) {
  const Tag<Real> d;
  Terms<Which, RowCount, Real, Operand> a(factors.a, first);
  const Real* b = factors.b;

  // Each tile's sums start from zero, which keeps the rounding error of a long row small.
  Vector<Real> sums[RowCount][Vectors];
#pragma GCC unroll 32
  for (int i = 0; i < RowCount * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(d);

  const auto add_term = [&]() HWY_ATTR __attribute__((always_inline)) {
    Vector<Real> column[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) column[v] = hn::Load(d, b + v * lanes<Real>);
#pragma GCC unroll 16
    for (int r = 0; r < RowCount; ++r) {
      const auto entry = hn::Set(d, a[r]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        const auto sum = hn::MulAdd(entry, column[v], sums[r][v]);
        sums[r][v] = Which == Product::guarded_output
                         ? hn::IfThenElse(hn::Eq(column[v], hn::Zero(d)), sums[r][v], sum)
                         : sum;
      }
    }
    a.advance();
    b += panel_pitch<Real>;
  };
  // A block is short, so its loop has no other bookkeeping than a count down to the next prefetch.
  // Unrolling is slow to compile, so it is kept for the blocks and targets that matter for speed.
  constexpr bool is_hot = Which != Product::guarded_output && RowCount > 1 && !HWY_IS_ASAN &&
                          (lanes<float> > 4 || HWY_ARCH_ARM_A64);
  constexpr std::int64_t unrolled = is_hot ? 4 : 1;
  for (std::int64_t left = factors.terms / unrolled; left > 0; --left) {
    until_prefetch -= unrolled * RowCount * Vectors * lanes<Real>;
    if (HWY_UNLIKELY(until_prefetch < 0)) until_prefetch = factors.prefetcher.advance();
#pragma GCC unroll 4
    for (int t = 0; t < unrolled; ++t) add_term();
  }
  for (std::int64_t left = factors.terms % unrolled; left > 0; --left) add_term();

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

template <int Vectors, Product Which, class Real, class Operand>
HWY_NOINLINE void multiply(std::integral_constant<Product, Which>,
                           const Factors<Real, Operand> factors, std::int64_t rows) {
  // Two FMA units of latency 4 need 8 independent sums.
  std::int64_t row = 0;
  std::int64_t until_prefetch = 0;
  if constexpr (has_32_registers || Vectors == 1) {
    for (; row + 8 <= rows; row += 8)
      multiply_rows<Which, 8, Vectors>(factors, row, until_prefetch);
  } else if constexpr (Vectors == 2 && Which != Product::guarded_output) {
    // More sums hide the latency of loads. The last 8 go as 4 + 4.
    for (; row + 6 <= rows && rows - row != 8; row += 6)
      multiply_rows<Which, 6, 2>(factors, row, until_prefetch);
  }
  for (; row + 4 <= rows; row += 4) multiply_rows<Which, 4, Vectors>(factors, row, until_prefetch);
  for (; row < rows; ++row) multiply_rows<Which, 1, Vectors>(factors, row, until_prefetch);
}

template <Product Which, class Real, class Operand>
void multiply_panel(const Factors<Real, Operand>& factors, std::int64_t rows,
                    std::int64_t queries) {
  constexpr std::integral_constant<Product, Which> which;
  HEED_CPU_CALL_FOR_VECTORS(multiply, queries, which, factors, rows);
}

template <class Real, class Operand>
void score(Operand keys, std::int64_t key_count, std::int64_t head_dim, const Real* q,
           std::int64_t queries, Real* scores, Prefetcher& prefetcher) {
  multiply_panel<Product::scores, Real, Operand>({keys, q, head_dim, nullptr, scores, prefetcher},
                                                 key_count, queries);
}

template <class Real>
void accumulate(Rows<Real> values, std::int64_t key_count, std::int64_t head_dim,
                const Real* weights, const Real* rescale, std::int64_t queries, bool guarded,
                Real* out, Prefetcher& prefetcher) {
  const Factors<Real, Rows<Real>> factors{values, weights, key_count, rescale, out, prefetcher};
  if (guarded) {
    multiply_panel<Product::guarded_output>(factors, head_dim, queries);
  } else {
    multiply_panel<Product::output>(factors, head_dim, queries);
  }
}

template <class Real>
void accumulate_listed(RowAddresses values, std::int64_t key_count, std::int64_t head_dim,
                       const Real* weights, const Real* rescale, std::int64_t queries, Real* out,
                       Prefetcher& prefetcher) {
  multiply_panel<Product::output, Real, RowAddresses>(
      {values, weights, key_count, rescale, out, prefetcher}, head_dim, queries);
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
