// The emulator's NVIDIA layouts, and the kernel's own, against the traits of NVIDIA's CuTe.

#include <gtest/gtest.h>

#include <cute/tensor.hpp>

#include "emulator/hardware.hpp"
#include "heed/detail/gpu/sm80/mma.hpp"
#include "heed/detail/gpu/sm90/mma.hpp"

namespace heed::test::emulator {
namespace {

/// CuTe maps (lane, value) to a column-major index in a matrix with `rows` rows.
template <class Layout>
Cell cell_of(int lane, int value, int rows) {
  const int index = Layout{}(lane, value);
  return {index % rows, index / rows};
}

template <class Instruction>
void expect_mma_layouts() {
  using Traits = cute::MMA_Traits<Instruction>;
  for (int l = 0; l < 32; ++l) {
    for (int v = 0; v < 8; ++v)
      EXPECT_EQ(NvidiaMma::a(l, v), cell_of<typename Traits::ALayout>(l, v, 16));
    for (int v = 0; v < 4; ++v) {
      EXPECT_EQ(NvidiaMma::b(l, v), cell_of<typename Traits::BLayout>(l, v, 8));
      const Cell c = cell_of<typename Traits::CLayout>(l, v, 16);
      EXPECT_EQ(NvidiaMma::c(l, v), c);
      using Mma = detail::gpu::Sm80Mma<struct Unused, struct Unused, 64>;
      EXPECT_EQ((Cell{Mma::row(l, v / 2), Mma::key(l, v % 2)}), c);
    }
  }
}

TEST(Layouts, OfMmaAreCutes) {
  expect_mma_layouts<cute::SM80_16x8x16_F32F16F16F32_TN>();
  expect_mma_layouts<cute::SM80_16x8x16_F32BF16BF16F32_TN>();
}

/// CuTe maps (lane, bit) of the source and of the destination to one numbering of the bits moved.
template <class Instruction>
void expect_ldmatrix_layout(bool transposed) {
  using Traits = cute::Copy_Traits<Instruction>;
  for (int l = 0; l < 32; ++l) {
    for (int v = 0; v < 8; ++v) {
      const Cell source = ldmatrix_source(l, v, transposed);
      EXPECT_EQ(int{typename Traits::DstLayout{}(l, 16 * v)},
                int{typename Traits::SrcLayout{}(source.row, 16 * source.column)});
    }
  }
}

TEST(Layouts, OfLdmatrixAreCutes) {
  expect_ldmatrix_layout<cute::SM75_U32x4_LDSM_N>(false);
  expect_ldmatrix_layout<cute::SM75_U16x8_LDSM_T>(true);
}

/// Each of wgmma's four warps has the places of mma.sync, for its own 16 rows.
TEST(Layouts, OfWgmmaAreCutes) {
  using Mma = detail::gpu::Sm90Mma<struct Unused, struct Unused, 128>;
  for (int thread = 0; thread < 128; ++thread) {
    const int l = thread % 32;
    const int first_row = thread / 32 * 16;
    for (int v = 0; v < 8; ++v) {
      const Cell a = NvidiaMma::a(l, v);
      EXPECT_EQ((Cell{first_row + a.row, a.column}),
                cell_of<cute::GMMA::ALayout_64x16>(thread, v, 64));
    }
    for (int v = 0; v < 64; ++v) {
      const Cell c{first_row + Mma::row(l, v / 2 % 2), Mma::key(l, v / 4 * 2 + v % 2)};
      EXPECT_EQ(c, cell_of<cute::GMMA::CLayout_64x128>(thread, v, 64));
    }
  }
}

}  // namespace
}  // namespace heed::test::emulator
