// Loads, stores and transposes on every target.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tiles/targets.hpp"

namespace heed::test {
namespace {

using detail::cpu::Matrix;

template <class T>
Matrix matrix_in(std::vector<T>& memory, Index rows, Index columns, Index row_stride,
                 Index column_stride) {
  return {memory.data(), detail::element_of<T>, sizeof(T), rows, columns,
          row_stride,    column_stride};
}

template <class T>
class Transfer : public testing::Test {};
using Elements = testing::Types<float, double, float16, bfloat16>;
TYPED_TEST_SUITE(Transfer, Elements, );

template <class T, class Real>
void expect_round_trip(const TileOps<Real>& ops, Index rows, Index columns, Index row_stride,
                       Index column_stride) {
  // Just long enough, so that a sanitiser sees a stray access.
  const auto size =
      static_cast<std::size_t>((rows - 1) * row_stride + (columns - 1) * column_stride + 1);
  std::vector<T> source(size);
  for (std::size_t i = 0; i < size; ++i) source[i] = static_cast<T>(i % 251);
  std::vector<T> copy(size, static_cast<T>(-1));
  std::vector<Real> expected(size, -1);
  const Buffer<Real> buffer(48, 48);
  ops.load(matrix_in(source, rows, columns, row_stride, column_stride), buffer.rows());
  ops.store(buffer.rows(), matrix_in(copy, rows, columns, row_stride, column_stride));
  for (Index i = 0; i < rows * columns; ++i) {
    const auto at =
        static_cast<std::size_t>(i / columns * row_stride + i % columns * column_stride);
    expected[at] = static_cast<Real>(at % 251);
    ASSERT_EQ(buffer[i / columns][i % columns], expected[at]);
  }
  for (std::size_t i = 0; i < size; ++i) ASSERT_EQ(static_cast<Real>(copy[i]), expected[i]);
}

TYPED_TEST(Transfer, TouchesJustTheEntriesOfAnyLayout) {
  for_each_target<detail::AccumulatorOf<TypeParam>>([](const auto& ops) {
    for (const Index rows : {1, 5, 16, 37}) {
      for (const Index columns : {1, 3, 16, 37}) {
        expect_round_trip<TypeParam>(ops, rows, columns, columns + 3, 1);
        expect_round_trip<TypeParam>(ops, rows, columns, 1, rows + 1);
        expect_round_trip<TypeParam>(ops, rows, columns, 2 * columns, 2);
      }
    }
  });
}

template <class Half>
void expect_scalar_conversions(const TileOps<float>& ops) {
  constexpr Index count = 1 << 16;
  const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  std::vector<Half> halves(count);
  for (std::size_t i = 0; i < count; ++i)
    halves[i] = std::bit_cast<Half>(static_cast<std::uint16_t>(i));
  const Buffer<float> wide(1, count);
  ops.load(matrix_in(halves, 1, count, count, 1), wide.rows());
  for (std::size_t i = 0; i < count; ++i)
    ASSERT_TRUE(same(wide.data[i], static_cast<float>(halves[i]))) << i;

  for (const std::uint32_t low : {0x0001U, 0x1000U, 0x3000U, 0x7fffU, 0x8000U, 0xffffU}) {
    for (std::uint32_t i = 0; i < count; ++i) wide.data[i] = std::bit_cast<float>(i << 16 | low);
    ops.store(wide.rows(), matrix_in(halves, 1, count, count, 1));
    for (std::size_t i = 0; i < count; ++i) {
      ASSERT_TRUE(same(static_cast<float>(halves[i]), static_cast<float>(Half(wide.data[i]))))
          << wide.data[i];
    }
  }
}

TEST(Conversion, AgreesWithTheScalarTypes) {
  for_each_target<float>(expect_scalar_conversions<float16>);
  for_each_target<float>(expect_scalar_conversions<bfloat16>);
}

template <class Real>
void expect_transposes(const TileOps<Real>& ops) {
  for (const Index rows : {1, 17, 32}) {
    for (const Index columns : {1, 7, 48}) {
      const Buffer<Real> from(32, 48);
      const Buffer<Real> to(48, 32);
      ops.transpose(from.rows(), rows, columns, 3, to.rows());
      for (Index i = 0; i < rows * columns; ++i) {
        ASSERT_EQ(to[i % columns][i / columns], 3 * from[i / columns][i % columns]);
      }
    }
  }
}

TEST(Transpose, ScalesAndSwapsTheAxes) {
  for_each_target<float>(expect_transposes<float>);
  for_each_target<double>(expect_transposes<double>);
}

}  // namespace
}  // namespace heed::test
