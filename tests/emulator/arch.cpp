#include "emulator/arch.hpp"

#include <algorithm>
#include <span>

#include "emulator/hardware.hpp"

namespace heed::test::emulator {
namespace {

using Arguments = std::span<void* const>;

template <class T>
T& argument(Arguments arguments, std::size_t lane) {
  return *static_cast<T*>(arguments[lane]);
}

/// As a tree, like the shuffles that Kokkos uses.
template <class Real>
void sum_lanes(Arguments lanes) {
  for (std::size_t step = 1; step < lanes.size(); step *= 2) {
    for (std::size_t l = 0; l + step < lanes.size(); l += 2 * step) {
      argument<Real>(lanes, l) += argument<Real>(lanes, l + step);
    }
  }
  for (std::size_t l = 1; l < lanes.size(); ++l)
    argument<Real>(lanes, l) = argument<Real>(lanes, 0);
}

struct MatrixLoad {
  std::array<std::uint16_t, 8> row;
  std::uint32_t* result;
};

template <bool Transposed>
void ldmatrix(Arguments lanes) {
  for (int l = 0; l < NvidiaMma::lanes; ++l) {
    std::array<std::uint16_t, 8> values{};
    for (int v = 0; v < 8; ++v) {
      const Cell source = ldmatrix_source(l, v, Transposed);
      values[v] = argument<MatrixLoad>(lanes, source.row).row[source.column];
    }
    std::memcpy(argument<MatrixLoad>(lanes, l).result, values.data(), sizeof values);
  }
}

template <class Layout, class T>
struct Product {
  std::array<T, Layout::a_values> a;
  std::array<T, Layout::b_values> b;
  float* c;
};

template <class Layout, class T>
void multiply(Arguments lanes) {
  float a[16][16];
  float b[16][Layout::n];  // transposed
  for (int l = 0; l < Layout::lanes; ++l) {
    const auto& mine = argument<Product<Layout, T>>(lanes, l);
    for (int v = 0; v < Layout::a_values; ++v)
      a[Layout::a(l, v).row][Layout::a(l, v).column] = widened(mine.a[v]);
    for (int v = 0; v < Layout::b_values; ++v)
      b[Layout::b(l, v).column][Layout::b(l, v).row] = widened(mine.b[v]);
  }
  float c[16][Layout::n] = {};
  for (int m = 0; m < 16; ++m) {
    for (int k = 0; k < 16; ++k) {
      for (int n = 0; n < Layout::n; ++n) c[m][n] += a[m][k] * b[k][n];
    }
  }
  for (int l = 0; l < Layout::lanes; ++l) {
    float* const sums = argument<Product<Layout, T>>(lanes, l).c;
    for (int v = 0; v < 4; ++v) sums[v] += c[Layout::c(l, v).row][Layout::c(l, v).column];
  }
}

}  // namespace

void Arch::cp_async(const Chunk* from, bool valid, Address to) {
  copies_.push_back({memory_.scratch(thread_, to, sizeof(Chunk)),
                     std::to_array((valid ? read(from) : Chunk{}).values)});
  constexpr Chunk not_a_number{{~0U, ~0U, ~0U, ~0U}};
  memory_.write(copies_.back().to, &not_a_number, sizeof(Chunk));
}

void Arch::cp_async_wait_all() { land(copies_); }

void Arch::land(std::vector<Memory::Copy>& copies) const {
  for (const Memory::Copy& copy : copies) memory_.write(copy.to, copy.words.data(), sizeof(Chunk));
  copies.clear();
}

std::uint32_t Arch::exchange(std::uint32_t bits, int distance) {
  struct Shuffle {
    std::uint32_t given;
    int source;
    std::uint32_t taken;
  } mine{bits, lane_ ^ distance, 0};
  const auto shuffle = [](Arguments lanes) {
    for (std::size_t l = 0; l < lanes.size(); ++l) {
      auto& lane = argument<Shuffle>(lanes, l);
      if (lane.source >= std::ssize(lanes)) throw Fault("shuffle from beyond the warp");
      lane.taken = argument<Shuffle>(lanes, lane.source).given;
    }
  };
  team_.meet(shuffle, &mine);
  return mine.taken;
}

bool Arch::any(bool condition) {
  int count = condition ? 1 : 0;
  team_.meet(sum_lanes<int>, &count);
  return count > 0;
}

std::uint32_t Arch::ballot(bool condition) {
  std::uint32_t bits = condition && lane_ < 32 ? 1U << lane_ : 0;
  team_.meet(sum_lanes<std::uint32_t>, &bits);
  return bits;
}

float Arch::sum_of_lanes(float x) {
  team_.meet(sum_lanes<float>, &x);
  return x;
}

double Arch::sum_of_lanes(double x) {
  team_.meet(sum_lanes<double>, &x);
  return x;
}

void Arch::ldmatrix(Address row, std::uint32_t (&m)[4]) {
  MatrixLoad mine{load<decltype(MatrixLoad::row)>(row), m};
  team_.meet(emulator::ldmatrix<false>, &mine);
}

void Arch::ldmatrix_trans(Address row, std::uint32_t (&m)[4]) {
  MatrixLoad mine{load<decltype(MatrixLoad::row)>(row), m};
  team_.meet(emulator::ldmatrix<true>, &mine);
}

template <class T>
void Arch::mma(const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1, float (&c)[4]) {
  Product<NvidiaMma, T> mine{std::bit_cast<std::array<T, 8>>(a),
                             std::bit_cast<std::array<T, 4>>(std::array{b0, b1}), c};
  team_.meet(multiply<NvidiaMma, T>, &mine);
}

template <class T>
void Arch::mfma(Pack<T, 4> a, Pack<T, 4> b,
                float* c) {  // NOLINT(readability-non-const-parameter)
  Product<AmdMfma, T> mine{std::to_array(a.values), std::to_array(b.values), c};
  team_.meet(multiply<AmdMfma, T>, &mine);
}

template void Arch::mma<float16>(const std::uint32_t (&)[4], std::uint32_t, std::uint32_t,
                                 float (&)[4]);
template void Arch::mma<bfloat16>(const std::uint32_t (&)[4], std::uint32_t, std::uint32_t,
                                  float (&)[4]);
template void Arch::mfma(Pack<float16, 4>, Pack<float16, 4>, float*);
template void Arch::mfma(Pack<bfloat16, 4>, Pack<bfloat16, 4>, float*);

}  // namespace heed::test::emulator
