// Paged and quantised caches, and row_max, on each emulated GPU.

#include <gtest/gtest.h>

#include <cstdint>

#include "backend/row_max.hpp"
#include "backend/served.hpp"

namespace heed::test {
namespace {

TEST(Caches, AreServedOnNvidia) {
  expect_served<OnNvidia, float16, float16>();
  expect_served<OnNvidia, float16, bfloat16>();
  expect_served<OnNvidia, float16, float8_e4m3>();
}

TEST(Caches, AreServedOnHopper) {
  expect_served<OnHopper, float16, float16>();
  expect_served<OnHopper, float16, std::int8_t, 128>();
}

TEST(Caches, AreServedOnAmd) {
  expect_served<OnAmd, float16, float16>();
  expect_served<OnAmd, float16, std::int8_t>();
}

TEST(Caches, AreServedInThePortableForm) {
  expect_served<OnPortable, float, float>();
  expect_served<OnPortable, float, std::int8_t>();
}

TEST(Caches, HaveKeysSelectedOnAGpu) {
  expect_selected_from_pages<OnNvidia, float16, float8_e4m3>();
}

TEST(RowMax, IsExactOnAGpu) { expect_row_max<OnNvidia, float16>(Softmax()); }

TEST(Caches, TakeFixedScalesOnAGpu) { expect_fixed_scales<OnNvidia, float16, float8_e4m3>(); }

TEST(Caches, KeepADeviceWithinThePool) {
  Served<float16, float16> served({{1, 40}, {70, 70}, {2, 20}}, 16, 32);
  const Result sound = served.run<OnNvidia>(0);
  served.pages(0, 1) = 1 << 30;
  served.cache_lengths(1) = 1 << 30;
  // The emulator throws on any read outside the operands.
  EXPECT_TRUE(same_bits(served.run<OnNvidia>(0).out.item(2), sound.out.item(2)));
  EXPECT_THROW(check_faults(Kokkos::DefaultHostExecutionSpace()), Error);
}

}  // namespace
}  // namespace heed::test
