// The microkernels of decode's two products, Q·Kᵀ and P·V, which read K and V in place.

#if defined(HEED_CPU_ROW_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HEED_CPU_ROW_PRODUCTS_INL
#undef HEED_CPU_ROW_PRODUCTS_INL
#else
#define HEED_CPU_ROW_PRODUCTS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "cpu/src/simd/panel-inl.hpp"
#include "cpu/src/simd/row_ops.hpp"
#include "cpu/src/simd/widen-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace heed::detail::cpu::HWY_NAMESPACE {

/// Only the targets that matter for speed have a copy of the products for each narrow type. fp8
/// has none: it is faster to widen it to float16 in a loop of its own.
template <class Real, class T>
inline constexpr bool widens_in_products =
    converts_in_vectors<Real, T> && !std::same_as<T, float8_e4m3> &&
    (lanes<float> > 4 || HWY_ARCH_ARM_A64);

/// Calls `use` with the type of a list's entries. Returns false if there is no code for it.
template <class Real, class Use>
HWY_INLINE bool with_entry_type(Element element, const Use& use) {
  return visit_element(
      CacheTypes{}, element, [&]<class T>([[maybe_unused]] std::type_identity<T> type) HWY_ATTR {
        constexpr bool has_code = std::same_as<T, Real> || widens_in_products<Real, T>;
        if constexpr (has_code) use(type);
        return has_code;
      });
}

template <class Real>
bool reads_in_place(Element element) {
  return with_entry_type<Real>(element, [](auto) {});
}

/// Horizontal sums by pairwise addition: `Count` vectors become one, each keeping 1 / Count of the
/// lanes.
template <int Count, class Real>
HWY_INLINE Vector<Real> fold(const Vector<Real>* sums) {
  if constexpr (Count == 1) {
    return sums[0];
  } else {
#if HWY_TARGET != HWY_SCALAR
    const Tag<Real> d;
    const auto low = fold<Count / 2, Real>(sums);
    const auto high = fold<Count / 2, Real>(sums + Count / 2);
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
#endif
  }
}

/// The accumulators for a single query row. Two FMA units of latency 4 need 8 independent sums.
inline constexpr std::int64_t lone_row_sums = 8;

/// How many keys are accumulated at once when there are several query rows, to fit the registers.
template <class Real>
inline constexpr int key_group =
    static_cast<int>(std::min<std::int64_t>(lanes<Real>, has_32_registers ? 4 : 2));

/// Computes one vector of scores for each of `RowCount` query rows.
template <int RowCount, class T, class Real>
HWY_INLINE void score_block(Rows<Real> q, const void* const* keys, std::int64_t padded_dim,
                            Rows<Real> scores, RowPrefetcher& prefetcher) {
  const Tag<Real> d;
  constexpr int group =
      RowCount == 1 ? static_cast<int>(std::min(lanes<Real>, lone_row_sums)) : key_group<Real>;
  constexpr int groups = lanes<Real> / group;
  Vector<Real> folded[RowCount][groups];
  for (int g = 0; g < groups; ++g, keys += group) {
    for (int n = 0; n < group; n += key_group<Real>) prefetcher.advance();
    Vector<Real> sums[RowCount][group];
#pragma GCC unroll 32
    for (int i = 0; i < RowCount * group; ++i) sums[i / group][i % group] = hn::Zero(d);
#pragma GCC unroll 2
    for (std::int64_t f = 0; f < padded_dim; f += lanes<Real>) {
      Vector<Real> key[group];
#pragma GCC unroll 8
      for (int k = 0; k < group; ++k)
        key[k] = load_vector<Real>(static_cast<const T*>(keys[k]) + f);
#pragma GCC unroll 8
      for (int r = 0; r < RowCount; ++r) {
        const auto query = hn::Load(d, q[r] + f);
#pragma GCC unroll 8
        for (int k = 0; k < group; ++k) sums[r][k] = hn::MulAdd(query, key[k], sums[r][k]);
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < RowCount; ++r) folded[r][g] = fold<group, Real>(sums[r]);
  }
#pragma GCC unroll 8
  for (int r = 0; r < RowCount; ++r) hn::Store(fold<groups, Real>(folded[r]), d, scores[r]);
}

template <class T, class Real>
HWY_NOINLINE void score_rows_of_type(Rows<Real> q, std::int64_t rows, RowList list,
                                     std::int64_t padded_dim, Rows<Real> scores,
                                     RowPrefetcher prefetcher) {
  const std::int64_t blocks = rows / 4 + rows / 2 % 2 + rows % 2;
  prefetcher.pace(blocks * round_up(list.count, lanes<Real>) / key_group<Real>);
  for (std::int64_t key = 0; key < list.count; key += lanes<Real>) {
    const Rows<Real> to{scores.data + key, scores.pitch};
    std::int64_t row = 0;
    for (; row + 4 <= rows; row += 4)
      score_block<4, T>(q.from(row), list.rows + key, padded_dim, to.from(row), prefetcher);
    for (; row + 2 <= rows; row += 2)
      score_block<2, T>(q.from(row), list.rows + key, padded_dim, to.from(row), prefetcher);
    if (row < rows)
      score_block<1, T>(q.from(row), list.rows + key, padded_dim, to.from(row), prefetcher);
  }
}

template <class Real>
void score_rows(Rows<Real> q, std::int64_t rows, RowList list, std::int64_t padded_dim,
                Rows<Real> scores, RowPrefetcher prefetcher) {
  with_entry_type<Real>(list.element, [&]<class T>(std::type_identity<T>) {
    score_rows_of_type<T>(q, rows, list, padded_dim, scores, prefetcher);
  });
}

/// How many listed rows P·V takes between two calls of the prefetcher; a tuning value.
inline constexpr std::int64_t terms_per_advance = 8;

/// The most query rows that P·V accumulates at once. With their values and a broadcast, 6 rows of 2
/// vectors take 15 of 16 registers, and 6 rows of 4 take 29 of 32.
inline constexpr int max_register_rows = 6;

template <int RowCount, int Vectors, bool Guarded, class T, class Real>
HWY_INLINE void accumulate_block(const RowProduct<Real>& product, std::int64_t first,
                                 std::int64_t feature, RowPrefetcher& prefetcher) {
  const Tag<Real> d;
  const Rows<Real> weights = product.weights.from(first);
  Vector<Real> sums[RowCount][Vectors];
#pragma GCC unroll 32
  for (int i = 0; i < RowCount * Vectors; ++i) sums[i / Vectors][i % Vectors] = hn::Zero(d);
  const auto carried = [&](int i) {
    return product.carried[first + i / Vectors] + feature + i % Vectors * lanes<Real>;
  };
  if (product.resumes) {
#pragma GCC unroll 32
    for (int i = 0; i < RowCount * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = hn::Load(d, carried(i));
  }
  for (std::int64_t t = 0; t < product.list.count;) {
    prefetcher.advance();
    for (const std::int64_t end = std::min(t + terms_per_advance, product.list.count); t < end;
         ++t) {
      const T* const row = static_cast<const T*>(product.list.rows[t]) + feature;
      if (Guarded && weights[0][t] == 0) continue;
      Vector<Real> values[Vectors];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) values[v] = load_vector<Real>(row + v * lanes<Real>);
#pragma GCC unroll 8
      for (int r = 0; r < RowCount; ++r) {
        const auto weight = hn::Set(d, weights[r][t]);
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(weight, values[v], sums[r][v]);
      }
    }
  }
  if (product.pauses) {
#pragma GCC unroll 32
    for (int i = 0; i < RowCount * Vectors; ++i)
      hn::Store(sums[i / Vectors][i % Vectors], d, carried(i));
    return;
  }
  const auto factor = hn::Set(d, product.factor);
#pragma GCC unroll 8
  for (int r = 0; r < RowCount; ++r) {
    Real* const to = product.out[first + r] + feature;
    const auto rescale = hn::Set(d, product.rescale != nullptr ? product.rescale[first + r] : 1);
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      const auto before = hn::Mul(hn::LoadU(d, to + v * lanes<Real>), rescale);
      hn::StoreU(hn::MulAdd(sums[r][v], factor, before), d, to + v * lanes<Real>);
    }
  }
}

/// Accumulates all query rows for a strip of features. That strip of the listed rows stays in L1.
template <int Vectors, class T, class Real>
HWY_INLINE void accumulate_strip(const RowProduct<Real>& product, std::int64_t feature,
                                 RowPrefetcher& prefetcher) {
  std::int64_t row = 0;
  if constexpr (std::same_as<T, Real>) {
    // The last 8 rows go as 4 + 4, as 2 rows alone have too few independent sums.
    for (; row + max_register_rows <= product.rows && product.rows - row != 8;
         row += max_register_rows)
      accumulate_block<max_register_rows, Vectors, false, T>(product, row, feature, prefetcher);
  }
  for (; row + 4 <= product.rows; row += 4)
    accumulate_block<4, Vectors, false, T>(product, row, feature, prefetcher);
  for (; row + 2 <= product.rows; row += 2)
    accumulate_block<2, Vectors, false, T>(product, row, feature, prefetcher);
  if (row < product.rows) accumulate_block<1, Vectors, false, T>(product, row, feature, prefetcher);
}

template <class T, class Real>
HWY_NOINLINE void accumulate_rows_of_type(const RowProduct<Real> product,
                                          RowPrefetcher prefetcher) {
  if (product.guarded) {
    for (std::int64_t row = 0; row < product.rows; ++row) {
      for (std::int64_t f = 0; f < product.padded_dim; f += lanes<Real>)
        accumulate_block<1, 1, true, T>(product, row, f, prefetcher);
    }
    return;
  }
  constexpr int vectors = has_32_registers ? 4 : 2;
  constexpr std::int64_t strip = vectors * lanes<Real>;
  constexpr std::int64_t wide_strip = lone_row_sums * lanes<Real>;
  const std::int64_t wide_strips = product.rows == 1 ? product.padded_dim / wide_strip : 0;
  const std::int64_t strips =
      wide_strips + divide_up(product.padded_dim - wide_strips * wide_strip, strip);
  prefetcher.pace(strips * divide_up(product.rows, max_register_rows) *
                  divide_up(product.list.count, terms_per_advance));
  std::int64_t f = 0;
  for (; f < wide_strips * wide_strip; f += wide_strip)
    accumulate_block<1, lone_row_sums, false, T>(product, 0, f, prefetcher);
  for (; f + strip <= product.padded_dim; f += strip)
    accumulate_strip<vectors, T>(product, f, prefetcher);
  for (; f < product.padded_dim; f += lanes<Real>) accumulate_strip<1, T>(product, f, prefetcher);
}

template <class Real>
void accumulate_rows(const RowProduct<Real>& product, RowPrefetcher prefetcher) {
  with_entry_type<Real>(product.list.element, [&]<class T>(std::type_identity<T>) {
    accumulate_rows_of_type<T>(product, prefetcher);
  });
}

}  // namespace heed::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
