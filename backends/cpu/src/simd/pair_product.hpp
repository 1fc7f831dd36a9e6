#pragma once

// The register-blocked microkernel of a DotProduct. An `Instruction` has a type `Floats`, a type
// `Pairs` of as many lanes, `dot(sums, a, b)` and `fma(a, b, c)`. Include this file after all that
// it includes, within the attributes that the instruction needs.

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "cpu/src/simd/dot_product.hpp"

namespace heed::detail::cpu {

template <class Instruction>
class PairKernel {
  using Floats = typename Instruction::Floats;
  using Pairs = typename Instruction::Pairs;

 public:
  static constexpr std::int64_t lanes = sizeof(Floats) / sizeof(float);

  static void multiply(const PairProduct<float>& product, Prefetcher& prefetcher) {
    // One vector alone has too few independent sums, so the last four go as 2 + 2.
    std::int64_t column = 0;
    const auto left = [&] { return divide_up(product.columns - column, lanes); };
    for (; left() >= 3 && left() != 4; column += 3 * lanes) strip<3>(product, column, prefetcher);
    for (; left() >= 2; column += 2 * lanes) strip<2>(product, column, prefetcher);
    if (left() == 1) strip<1>(product, column, prefetcher);
  }

 private:
  /// Every machine with such an instruction has 32 registers, of which 8 rows of 3 sums take 24.
  template <int Vectors>
  [[gnu::noinline]] static void strip(const PairProduct<float> product, std::int64_t column,
                                      Prefetcher& prefetcher) {
    std::int64_t row = 0;
    for (; row + 8 <= product.rows; row += 8) block<8, Vectors>(product, row, column, prefetcher);
    for (; row + 4 <= product.rows; row += 4) block<4, Vectors>(product, row, column, prefetcher);
    for (; row < product.rows; ++row) block<1, Vectors>(product, row, column, prefetcher);
  }

  template <class Vector>
  [[gnu::always_inline]] static Vector load(const void* from) {
    Vector x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }

  template <int RowCount, int Vectors>
  [[gnu::always_inline]] static void block(const PairProduct<float>& product, std::int64_t row,
                                           std::int64_t column, Prefetcher& prefetcher) {
    const Pair* a = product.a + row * product.row_stride;
    const Pair* b = product.b.data + column;
    Floats sums[RowCount][Vectors];
#pragma GCC unroll 32
    for (int i = 0; i < RowCount * Vectors; ++i) sums[i / Vectors][i % Vectors] = Floats{};

    // A term takes as long as one in float, and its operands have half the bytes.
    const std::int64_t terms_per_prefetch =
        prefetcher.is_idle() ? product.terms
                             : divide_up(prefetcher.period(), lanes * RowCount * Vectors);
    for (std::int64_t left = product.terms; left > 0; left -= terms_per_prefetch) {
      prefetcher.advance();
#pragma GCC unroll 2
      for (std::int64_t t = std::min(left, terms_per_prefetch); t > 0;
           --t, a += product.term_stride, b += product.b.pitch) {
        Pairs columns[Vectors];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) columns[v] = load<Pairs>(b + v * lanes);
#pragma GCC unroll 8
        for (int r = 0; r < RowCount; ++r) {
          const Pairs entry = Pairs{} + a[r * product.row_stride];
#pragma GCC unroll 4
          for (int v = 0; v < Vectors; ++v)
            sums[r][v] = Instruction::dot(sums[r][v], entry, columns[v]);
        }
      }
    }

    const float lowering = 1 / product.lift;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const std::int64_t lane = column + v * lanes;
      const Floats rescale =
          product.rescale != nullptr ? load<Floats>(product.rescale + lane) : Floats{} + 1;
#pragma GCC unroll 8
      for (int r = 0; r < RowCount; ++r) {
        float* const to = product.c[row + r] + lane;
        Floats sum = sums[r][v] * lowering * product.factor;
        if (product.adds) sum = Instruction::fma(load<Floats>(to), rescale, sum);
        std::memcpy(to, &sum, sizeof sum);
      }
    }
  }
};

}  // namespace heed::detail::cpu
